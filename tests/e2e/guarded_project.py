"""A working folder, and commands that run in it under vramtap-guard."""

import stat
import textwrap

from e2e_harness import PYTHON, STAGE

GUARD = STAGE / "lib/vramtap/vramtap-guard"
PRELUDE = """
import ctypes, errno, os, shutil, sys
from pathlib import Path
libc = ctypes.CDLL(None, use_errno=True)
def raw(number, *arguments):
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    result = libc.syscall(number, *words)
    return result if result >= 0 else errno.errorcode[ctypes.get_errno()]
def attempt(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"
def show(folder="."):
    for path in sorted(Path(folder).rglob("*")):
        print(path, path.is_symlink(), path.is_file() and path.read_bytes())
"""
FILES = {
    "train.log": "step 1\n",
    "out/config.json": "{}",
    "out/model.safetensors": "real weights",
    "out/checkpoint-1/model.bin": "first",
    "out/checkpoint-1/state/rng": "seed",
    "out/checkpoint-2/model.bin": "second",
}


def python(script):
    return [*PYTHON, "-c", PRELUDE + textwrap.dedent(script)]


def bash(script):
    return ["bash", "-ec", textwrap.dedent(script)]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def snapshot(folder):
    """The change time also tells of a new owner, link or extended attribute."""
    found = {}
    for path in [folder, *folder.rglob("*")]:
        status = path.lstat()
        data = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        found[path] = (data, status.st_mode, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return found


class Project:
    """A working folder with the results of an earlier, real run."""

    def __init__(self, machine):
        self.machine = machine
        self.folder = machine.folder
        self.temp = machine.root / "temp"
        self.temp.mkdir()
        write(self.folder, FILES)
        (self.folder / "latest").symlink_to("out/checkpoint-2")

    def start(self, command, *options, prefix=(), **variables):
        guarded = [*prefix, GUARD, *options, "--", *command]
        return self.machine.start(guarded, **{"TMPDIR": self.temp, **variables})

    def run(self, command, *options, **variables):
        return self.start(command, *options, **variables).finish()

    def succeed(self, command, *options, **variables):
        result = self.run(command, "--quiet", *options, **variables)
        assert (result.status, result.stderr) == (0, "")
        return result.stdout

    def unchanged(self, command, *options, **variables):
        before = snapshot(self.folder)
        output = self.succeed(command, *options, **variables)
        assert snapshot(self.folder) == before
        return output

    def like_real(self, command):
        """The job changes nothing, yet prints what it does when it then runs unguarded."""
        before = snapshot(self.folder)
        output = self.unchanged(command)
        real = self.machine.plain(command, TMPDIR=self.temp)
        assert (real.status, real.stderr) == (0, "")
        assert snapshot(self.folder) != before, "the job does not change anything"
        assert output == real.stdout
