"""Runs a program under `vramtap run --dry`, and reads its run."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
GPU_PROGRAMS = Path(__file__).parents[1] / "gpu/programs"
BUILD = Path(os.environ.get("VRAMTAP_BUILD", Path(__file__).parents[2] / "build"))
VRAMTAP = BUILD / "stage/bin/vramtap"
MIB = 2**20
GIB = 2**30


def vramtap(*arguments):
    return subprocess.run([VRAMTAP, *map(str, arguments)], capture_output=True, text=True)


def marked_line(program, mark):
    """The number of the line whose comment is "line: MARK"."""
    lines = program.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f" line: {mark}"))
    return number


@dataclass
class DryRun:
    folder: Path
    stdout: str
    stderr: str

    @property
    def printed(self):
        return json.loads(self.stdout.splitlines()[-1])

    def report(self):
        report = json.loads(vramtap("report", "--json", self.folder).stdout)
        assert report["complete"]
        return report

    def process(self):
        (process,) = self.report()["processes"]
        return process

    def device(self):
        (device,) = self.process()["devices"]
        return device

    def guessed_lines(self, what):
        guessed = self.process()["dry"]["guessed"]
        return {one["user_frame"]["line"] for one in guessed if one["what"] == what}


def run(python, parent, *arguments, options=(), status=0, name="run", **variables):
    """`arguments` are Python's, and `options` are those of `vramtap run`."""
    command = [VRAMTAP, "run", "--dry", *options, "-o", parent / name, python, *arguments]
    # PyTorch takes three times as long to import if its modules are compiled each time.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"} | variables
    done = subprocess.run(
        list(map(str, command)),
        cwd=parent,
        env=variables,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == status, done.stderr[-4000:]
    return DryRun(parent / name, done.stdout, done.stderr)
