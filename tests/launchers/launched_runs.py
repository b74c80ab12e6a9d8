"""The job that Slurm and Open MPI start, and what must hold of any launcher's run."""

import re
from pathlib import Path

from e2e_harness import MIB, PYTHON, SOURCES, only

HERE = Path(__file__).parent
RANKS = 3
TRAIN = [*PYTHON, HERE / "train.py"]
VARIABLES = {"PYTHONPATH": SOURCES}


def summaries(text):
    """Each ends with the command that shows more."""
    return len(re.findall(r"^(More|One in full): vramtap report ", text, re.MULTILINE))


def run_folder(machine):
    return only(sorted({trace.parent for trace in machine.folder.rglob("*.vtrace")}))


def peak(process):
    return only(process["devices"])["allocated"]["peak"]


def assert_whole_run(machine, result):
    assert result.status == 0, result.stderr
    report = machine.report(run=run_folder(machine))
    found = [(one["rank"], peak(one), one["complete"]) for one in report["processes"]]
    assert found == [(rank, (rank + 1) * MIB, True) for rank in range(RANKS)]
    assert (report["ranks"]["world_size"], report["ranks"]["missing"]) == (RANKS, [])
    assert summaries(result.stderr) == 1, result.stderr


def assert_rank_1_is_explained(result):
    assert result.status != 0
    assert result.stderr.count("asking for 9.00 GiB") == 1, result.stderr
    assert re.search(r"^vramtap · .* rank 1 .* exit 1$", result.stderr, re.MULTILINE)
