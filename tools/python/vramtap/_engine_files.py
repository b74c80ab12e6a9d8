"""The command and the library that are installed inside this package."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

ENGINE = Path(__file__).absolute().with_name("_engine")
COMMAND = ENGINE / "bin/vramtap"
LIBRARY = ENGINE / "lib/libvramtap.so"
NOTHING_TO_JUDGE = 3


class Error(RuntimeError):
    """The engine could not answer. The message has the cause and the remedy."""

    __module__ = "vramtap"  # as a traceback names it


def untraced_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def output_of(*arguments: str | os.PathLike[str]) -> str:
    done = subprocess.run(
        [COMMAND, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=untraced_environment(),
    )
    if done.returncode not in (0, NOTHING_TO_JUDGE):
        raise Error(done.stderr.strip().removeprefix("vramtap: ") or f"status {done.returncode}")
    return done.stdout


def read_proc_strings(file: str) -> list[str]:
    """Splits /proc/self/cmdline or /proc/self/environ, which have what the process started with."""
    return [os.fsdecode(word) for word in Path(file).read_bytes().split(b"\0")[:-1]]


def original_environment() -> dict[str, str]:
    """The environment at the start. Python may have added LC_CTYPE to os.environ since."""
    pairs = (word.partition("=") for word in read_proc_strings("/proc/self/environ"))
    return {name: value for name, _, value in pairs if name}


def exec_command(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    # Python ignores these two, and that would outlast the exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(command[0], list(command), environment)


def exec_traced_python(arguments: Sequence[str]) -> NoReturn:
    """Keeps the pid, by which a notebook server knows its kernel. Turns off the final summary."""
    environment = original_environment()
    environment["VRAMTAP_RESTARTED"] = "1" if "VRAMTAP_QUIET" in environment else "quietly"
    environment.setdefault("VRAMTAP_QUIET", "1")

    def add(name: str, entry: str) -> None:
        environment[name] = ":".join(filter(None, [environment.get(name), entry]))

    # LD_PRELOAD cannot hold a space.
    if " " in str(LIBRARY):
        add("LD_LIBRARY_PATH", str(LIBRARY.parent))
    add("LD_PRELOAD", LIBRARY.name if " " in str(LIBRARY) else str(LIBRARY))
    exec_command([sys.executable, *arguments], environment)


def restart_traced() -> None:
    """Runs this Python again with the library. Returns only if a restart was tried already."""
    if "VRAMTAP_RESTARTED" not in os.environ:
        exec_traced_python(read_proc_strings("/proc/self/cmdline")[1:])
