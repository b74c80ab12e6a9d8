"""Reads the commands, output and links of Markdown pages."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ELISION = "…"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# What differs from one run to the next, and what is compared in its place.
VARYING = [
    (r"\bpid \d+", "pid PID"),
    (r"\b[\d.]+ (?:ms|s)\b", "TIME"),
    (r"\b[\d.]+ [KMGT]iB a minute", "RATE"),
]


@dataclass
class Example:
    command: str
    status: int
    shown: list[str]


def parse_example(text):
    first, *shown = text.splitlines()
    command, _, comment = first.partition("  # ")
    status = re.search(r"\bexits (\d+)", comment)
    return Example(command.strip(), int(status[1]) if status else 0, shown)


def examples_in(markdown):
    """Each `$` line of the console blocks, with the lines that follow it."""
    examples = []
    for language, block in FENCED.findall(markdown):
        if language == "console":
            before, *texts = re.split(r"^\$ ", block, flags=re.MULTILINE)
            assert not before, f"output with no command:\n{before}"
            examples += map(parse_example, texts)
    return examples


def masked(line):
    for pattern, stand_in in VARYING:
        line = re.sub(pattern, stand_in, line)
    return line.rstrip()


def shows(shown, output):
    """Whether `shown` is all of `output`, apart from the lines that an elision stands for."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == ELISION else re.escape(masked(line)) + "\n" for line in shown
    )
    text = "".join(masked(line) + "\n" for line in output.splitlines())
    return re.fullmatch(pattern, text) is not None


def anchors_in(markdown):
    """The anchors that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", markdown), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_in(target.read_text())):
            broken.append(link)
    return broken
