"""Runs the programs of this tier, with and without the library."""

import collections
import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
BUILD = Path(os.environ.get("VRAMTAP_BUILD", Path(__file__).parents[2] / "build"))
VRAMTAP = BUILD / "stage/bin/vramtap"
LIBRARY = BUILD / "stage/lib/libvramtap.so"
MIB = 2**20
GIB = 2**30
BACKENDS = {
    "native": "backend:native",
    "expandable": "expandable_segments:True",
    "async": "backend:cudaMallocAsync",
}


def python(program, *arguments):
    return [sys.executable, PROGRAMS / program, *arguments]


def line_of(program, mark):
    """The line of `program` whose comment is "line: MARK"."""
    lines = (PROGRAMS / program).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f" line: {mark}"))
    return str(PROGRAMS / program), number


def place(frame):
    return frame["file"], frame["line"]


def levels(figure):
    return figure["peak"], figure["current"]


def pool(device, name):
    (found,) = (one for one in device["pools"] if one["name"] == name)
    return found


def bytes_by_line(device):
    """What backward made is under None, since a snapshot has no line for it."""
    lines = collections.Counter()
    for site in device["sites"]:
        if site["pool"] == "pytorch":
            has_line = site["user_frame"] and not site["node"]
            lines[site["user_frame"]["line"] if has_line else None] += site["bytes"]
    return lines


@dataclass
class Job:
    folder: Path
    stdout: str
    stderr: str

    @property
    def printed(self):
        return json.loads(self.stdout.splitlines()[-1])

    def text(self, *options):
        command = [VRAMTAP, "report", self.folder, *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def report(self, *options):
        return json.loads(self.text("--json", *options))

    def processes(self, *options):
        report = self.report(*options)
        assert report["complete"]
        assert [process["warnings"] for process in report["processes"] if process["warnings"]] == []
        return report["processes"]

    def process(self, *options):
        (process,) = self.processes(*options)
        return process

    def device(self, *options):
        (device,) = self.process(*options)["devices"]
        return device


def run(command, folder, *, traced=True, status=0, **variables):
    if traced:
        variables |= {"LD_PRELOAD": str(LIBRARY), "VRAMTAP_OUT": str(folder)}
    # The collector holds stderr, so this also waits for it.
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=400
    )
    if traced and folder.is_dir():
        (folder / "output.txt").write_text(done.stdout + done.stderr)
    assert done.returncode == status, done.stderr[-3000:]
    return Job(folder, done.stdout, done.stderr)


@contextlib.contextmanager
def card_held(card, left):
    """Gives the pid of an untraced orphan that holds all of the card but `left` bytes."""
    import pynvml

    free = pynvml.nvmlDeviceGetMemoryInfo(card).free
    command = python("ooms/hold.py", str(left))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starter:
        yield int(starter.stdout.readline())
    # An orphan cannot be waited for, and the next test needs its memory.
    deadline = time.monotonic() + 30
    while pynvml.nvmlDeviceGetMemoryInfo(card).free < free - 256 * MIB:
        assert time.monotonic() < deadline, "hold.py still holds the card"
        time.sleep(0.1)
