"""Checks that each source of a unity build also compiles by itself. Argument: the build folder.

A unity build hides a missing include if an earlier source has it. Compiling each source in full
would take minutes, so a source uses a precompiled header, but only of headers that it includes.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def clang(flags: list[str], *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["clang++-22", *flags, "-w", *arguments], capture_output=True, text=True)


def headers_of(source: str, flags: list[str]) -> list[str]:
    """The project's headers that it includes, and the system's that those include by name."""
    headers, parents = [], [source]
    for dots, header in re.findall(r"^(\.+) (.*)$", clang(flags, "-M", "-H", source).stderr, re.M):
        parents[len(dots) :] = [header]
        if header.endswith((".h", ".hpp")) and not parents[-2].startswith("/usr/"):
            headers.append(header)
    return list(dict.fromkeys(headers))


def worth_precompiling(includes: list[list[str]]) -> list[str]:
    """The most common headers. Each one more saves more for a source, but fewer sources qualify."""
    counts = Counter(header for own in includes for header in own)

    # Sources count for more than headers, since the first few headers bring in most of the text.
    def gain(headers: list[str]) -> int:
        users = sum(set(headers) <= set(own) for own in includes)
        return users * (users - 1) * len(headers)

    choices = [[one for one in counts if counts[one] >= least] for least in set(counts.values())]
    return max([[], *choices], key=gain)


def errors_in(unit: dict[str, str]) -> str:
    words = shlex.split(unit["command"])
    flags = words[1 : words.index("-o")]
    sources = re.findall(r'#include "(.*)"', Path(unit["file"]).read_text())
    headers = {one: headers_of(one, flags) for one in sources if one.endswith(".cpp")}
    common = worth_precompiling(list(headers.values()))
    with tempfile.TemporaryDirectory() as folder:
        header, precompiled = f"{folder}/common.h", f"{folder}/common.pch"
        Path(header).write_text("".join(f'#include "{one}"\n' for one in common))
        done = [
            clang(flags, "-fpch-instantiate-templates", "-xc++-header", header, "-o", precompiled)
        ]
        for source, own in headers.items():
            shortcut = ["-include-pch", precompiled] if set(common) <= set(own) else []
            done.append(clang(flags, *shortcut, "-fsyntax-only", source))
    return "".join(one.stderr for one in done if one.returncode != 0)


def main() -> None:
    units = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    units = [one for one in units if "/Unity/" in one["file"]]
    # Longest first, so that no core is left with a long one at the end.
    units.sort(key=lambda one: os.path.getsize(one["file"]), reverse=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        errors = "".join(pool.map(errors_in, units))
    sys.exit(errors or 0)


if __name__ == "__main__":
    main()
