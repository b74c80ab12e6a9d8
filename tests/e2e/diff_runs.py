"""Traces small programs whose every line is the test's own, and compares two runs of them."""

import json
import re
import textwrap

from e2e_harness import MIB, PYTHON, SOURCES, lines, only

LIBRARY = """
import os


class Buffer:
    def __init__(self, mebibytes):
        self.address = allocate(mebibytes << 20)

    def free(self):
        assert cuda.cuMemFree_v2(self.address) == 0


def size(name):
    return int(os.environ[name])


use_cuda()
"""
CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def install(machine, environment="venv", version="1.0", edit=str):
    """Installs `gpulib`. With its `size`, a line's request changes while its text does not."""
    packages = machine.folder / environment / "lib/python3/site-packages"
    write(packages / "gpulib/__init__.py", edit((SOURCES / "driver.py").read_text() + LIBRARY))
    info = packages / f"gpulib-{version}.dist-info"
    write(info / "METADATA", lines("Metadata-Version: 2.1", "Name: gpulib", f"Version: {version}"))
    write(info / "RECORD", lines("gpulib/__init__.py,,"))
    return packages


def program(source):
    """The first line of `source` becomes line 2."""
    return lines("from gpulib import *", *source)


def trace(machine, run, source, *arguments, script="train.py", packages=None, **variables):
    write(machine.folder / script, program(source))
    machine.succeed(
        [*PYTHON, script, *arguments],
        VRAMTAP_OUT=run,
        PYTHONPATH=packages or install(machine),
        **variables,
    )


def job(machine, source, **variables):
    """Traces a program that has vramtap.h."""
    script = machine.folder / "job.py"
    script.write_text("from header import *\n" + textwrap.dedent(source))
    return machine.succeed([*PYTHON, script], PYTHONPATH=SOURCES, **variables)


def diff(machine, *options, runs=("before", "after")):
    result = machine.vramtap("diff", *runs, "--json", *options)
    assert (result.status, result.stderr) == (0, "")
    return json.loads(result.stdout)


def diff_text(machine, *options, runs=("before", "after")):
    result = machine.vramtap("diff", *runs, *options)
    assert (result.status, result.stderr) == (0, "")
    return result.stdout


def pair(machine, *options):
    """The one pair of two complete runs."""
    found = diff(machine, *options)
    assert (found["complete"], found["unpaired"]) == (True, {"before": [], "after": []})
    return only(found["pairs"])


def rows(pair):
    """(line, MiB before, MiB after) of each row, by line."""
    return sorted(
        (site["user_frame"]["line"], site["before"] / MIB, site["after"] / MIB)
        for site in pair["sites"]
    )


def differences(pair):
    return [(one["what"], one["name"], one["before"], one["after"]) for one in pair["differences"]]
