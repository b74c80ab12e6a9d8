"""Runs jobs on the simulated driver, with and without vramtap, and reads their reports."""

import contextlib
import dataclasses
import functools
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("VRAMTAP_BUILD", Path(__file__).parents[2] / "build")).resolve()
STAGE = BUILD / "stage"
SIM = BUILD / "sim"
PROGRAMS = BUILD / "e2e"
SOURCES = Path(__file__).resolve().parent / "programs"
# A test runner in the background of a shell has inherited SIGINT as ignored.
DEFAULT_SIGNALS = ["env", "--default-signal"]
# The interpreter itself, and nothing from outside its standard library.
PYTHON = [sys.executable, "-S", "-B"]

MIB = 1 << 20
GIB = 1 << 30
OVERHEAD = 256 * MIB  # of a context on the simulated driver
POOL_STEP = 32 * MIB
ROUTES = ["linked", "dlsym", "dlsym-per-thread", "proc", "proc2", "nested", "per-thread"]
PATIENCE = 30  # seconds; only a hang takes this long


def shell(route="proc2"):
    return [SIM / ("cuda-shell-linked" if route == "linked" else "cuda-shell"), route]


def lines(*commands):
    return "".join(f"{command}\n" for command in commands)


def uuid_of(ordinal):
    return f"GPU-510ac0{ordinal:02x}-0123-4567-89ab-cdef00f00d{ordinal:02x}"


def only(items):
    assert len(items) == 1, items
    return items[0]


def figure(holder, name):
    """(peak, current) of a device or a pool."""
    return holder[name]["peak"], holder[name]["current"]


def site_of(device, size):
    return only([site for site in device["sites"] if site["bytes"] == size])


def functions(site):
    return [frame["function"] for frame in site["frames"]]


def wait_until(condition, interval=0.02):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(interval)
    return value


def namespace(*options):
    """The start of a command that runs the rest in new namespaces; skips where there are none."""
    command = ["unshare", "--map-root-user", *options]
    if shutil.which("unshare") is None:
        pytest.skip("unshare is not installed")
    probe = subprocess.run([*command, "true"], capture_output=True, timeout=PATIENCE, check=False)
    if probe.returncode != 0:
        pytest.skip("user namespaces are not allowed here")
    return command


@dataclasses.dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def outcome(self):
        return self.status, self.stdout


class Job:
    """A process in a session of its own. A cuda-shell can be given commands a few at a time."""

    def __init__(self, command, **options):
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            **options,
        )
        self.pid = self.process.pid

    def read_line(self):
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the job hangs"
            byte = self.process.stdout.read(1)
            assert byte, "the job has ended"
            line += byte
        return line.decode().rstrip("\n")

    def do(self, *commands):
        self.process.stdin.write(lines(*commands, "say done").encode())
        return list(iter(self.read_line, "done"))

    def finish(self, script=""):
        """Collectors share the job's stderr, so this waits for them too."""
        output = self.process.communicate(script.encode(), timeout=PATIENCE)
        texts = (data.decode(errors="backslashreplace") for data in output)
        return Result(self.process.returncode, *texts)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.process.wait(PATIENCE)


class Machine:
    """A working folder with simulated GPUs of its own. Keyword arguments are variables."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "work"
        self.out = self.folder / "run"
        self.stage = STAGE
        self.jobs = []
        self.folder.mkdir()
        (root / "gpus").mkdir()

    @property
    def library(self):
        return self.stage / "lib/libvramtap.so"

    @property
    def cli(self):
        return self.stage / "bin/vramtap"

    def copy_installation(self, name="installation"):
        """From here on a private copy is used, which a test may damage."""
        self.stage = shutil.copytree(STAGE, self.root / name, symlinks=True)

    def start(self, command, **variables):
        environment = {
            "PATH": os.environ["PATH"],
            "LC_ALL": "C.UTF-8",
            "LD_LIBRARY_PATH": SIM,
            "SIM_STATE": self.root / "gpus",
            **variables,
        }
        given = {name: str(value) for name, value in environment.items() if value is not None}
        self.jobs.append(Job(command, cwd=self.folder, env=given))
        return self.jobs[-1]

    def start_traced(self, command, **variables):
        tracing = {"LD_PRELOAD": self.library, "VRAMTAP_OUT": self.out, "VRAMTAP_QUIET": 1}
        return self.start(command, **{**tracing, **variables})

    def plain(self, command, script="", **variables):
        return self.start(command, **variables).finish(script)

    def traced(self, command, script="", **variables):
        return self.start_traced(command, **variables).finish(script)

    def unharmed(self, command, script="", **variables):
        """Runs a job without and with vramtap, and insists that nothing tells the two apart."""
        expected = self.plain(command, script, **variables)
        result = self.traced(command, script, **variables)
        assert result == expected
        return result

    def succeed(self, command, script="", **variables):
        result = self.traced(command, script, **variables)
        assert (result.status, result.stderr) == (0, ""), result.stdout
        return result.stdout

    def play(self, *commands, route="proc2", **variables):
        """Traces cuda-shell commands that must all succeed, after `context 0`."""
        output = self.succeed(shell(route), lines("context 0", *commands), **variables)
        assert "CUDA_ERROR" not in output
        return output.splitlines()

    def vramtap(self, *arguments, script="", **variables):
        return self.plain([self.cli, *arguments], script, **variables)

    def text(self, *options, run=None):
        result = self.vramtap("report", run or self.out, *options)
        assert (result.status, result.stderr) == (0, "")
        return result.stdout

    def report(self, *options, run=None):
        report = json.loads(self.text("--json", *options, run=run))
        for process in report["processes"]:
            for device in process["devices"]:
                if device["at"] is not None:
                    total = sum(site["bytes"] for site in device["sites"])
                    assert total == device["at"]["allocated"], "the sites do not add up"
        return report

    def processes(self, *options, run=None):
        return self.report(*options, run=run)["processes"]

    def process(self, *options, run=None):
        return only(self.processes(*options, run=run))

    def device(self, *options, run=None):
        """The one device of the one process, whose trace must be complete."""
        process = self.process(*options, run=run)
        assert process["complete"], process["warnings"]
        return only(process["devices"])

    def traces(self):
        return sorted(self.out.glob("*.vtrace"))

    def collectors(self):
        """The pids of the collectors that write into this machine's own run folder."""
        expected = [self.stage / "lib/vramtap/vramtap-collector", self.out]
        wanted = b"".join(os.fsencode(word) + b"\0" for word in expected)
        found = []
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if file.read_bytes() == wanted:
                    found.append(int(file.parent.name))
        return found

    def collector(self):
        return only(self.collectors())

    def logged(self, run, *arguments, **variables):
        """The result of `plain` or `traced`, and the driver functions that it called."""
        log = self.root / "calls"
        log.write_text("")
        return run(*arguments, SIM_LOG=log, **variables), log.read_text().split()

    def close(self):
        for job in self.jobs:
            job.kill()


@functools.cache
def starts(interpreter):
    command = [interpreter, "-c", "import ctypes"]
    return (
        subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False).returncode == 0
    )


def interpreters():
    """Those in VRAMTAP_PYTHONS; by default this one, and each other version on PATH."""
    if given := os.environ.get("VRAMTAP_PYTHONS"):
        return given.split(":")
    minors = [minor for minor in range(9, 16) if minor != sys.version_info.minor]
    names = [f"python3.{minor}" for minor in minors] + [
        f"python3.{minor}t" for minor in (13, 14, 15)
    ]
    return [sys.executable, *filter(starts, filter(None, map(shutil.which, names)))]
