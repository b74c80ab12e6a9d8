"""A file that is not a whole trace gets a clear message or an incomplete report, never a crash."""

import json
import os
import random

import pytest
from e2e_harness import GIB, figure, only


@pytest.fixture(scope="module")
def good(new_machine):
    machine = new_machine()
    machine.play("alloc a 1G", "quiet repeat 50 alloc x 1 ; free x", "sleep 300", "free a")
    return only(machine.traces()).read_bytes()


def refusal(machine, *arguments):
    result = machine.vramtap("report", *arguments)
    assert result.outcome == (2, "")
    assert result.stderr.startswith("vramtap: ")
    return result.stderr


def test_a_missing_run_is_named(machine):
    assert "nowhere does not exist" in refusal(machine, "nowhere")


def test_a_folder_without_runs_says_how_to_make_one(machine):
    machine.out.mkdir()
    assert "vramtap run" in refusal(machine)
    assert "vramtap run" in refusal(machine, "run")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(b"", "empty"), (b"x", "not a vramtap trace"), (b"\x7fELF" * 999, "not a vramtap trace")],
    ids=["empty", "short", "foreign"],
)
def test_a_file_that_is_no_trace_is_named_with_the_cause(machine, contents, cause):
    (machine.folder / "bad.vtrace").write_bytes(contents)
    message = refusal(machine, "bad.vtrace")
    assert "bad.vtrace" in message
    assert cause in message


def test_a_pipe_is_refused_and_not_waited_for(machine):
    os.mkfifo(machine.folder / "pipe.vtrace")
    assert "pipe.vtrace" in refusal(machine, "pipe.vtrace")


def test_a_newer_format_asks_for_a_newer_vramtap(machine, good):
    (machine.folder / "new.vtrace").write_bytes(good[:8] + (99).to_bytes(4, "little") + good[12:])
    assert "newer vramtap" in refusal(machine, "new.vtrace")


def test_a_bad_file_beside_a_good_one_makes_the_report_incomplete(machine, good):
    machine.out.mkdir()
    (machine.out / "good.vtrace").write_bytes(good)
    (machine.out / "bad.vtrace").write_bytes(b"rubbish")
    report = machine.report()
    assert (report["complete"], len(report["processes"])) == (False, 1)
    assert "bad.vtrace" in machine.text()


def verdict_on(machine, contents):
    """Insists that what is called complete is right, and that what is not says so."""
    (machine.folder / "x.vtrace").write_bytes(contents)
    result = machine.vramtap("report", "x.vtrace", "--json")
    brief = machine.vramtap("report", "x.vtrace", "--brief")
    if result.status == 2:
        assert "x.vtrace" in result.stderr
        assert brief.status == 2
        return "refused"
    assert (result.status, brief.status) == (0, 0)
    report = json.loads(result.stdout)
    if not report["complete"]:
        assert "Incomplete" in machine.text(run="x.vtrace")
        return "incomplete"
    assert figure(only(only(report["processes"])["devices"]), "allocated") == (GIB + 1, 0)
    return "complete"


def test_a_cut_file_opens_up_to_the_cut(machine, good):
    lengths = {*range(1, 32, 3), *range(32, len(good), len(good) // 50), len(good) - 1}
    verdicts = [verdict_on(machine, good[:length]) for length in sorted(lengths)]
    # Only the index follows the closing record, and a reader can do without it.
    assert verdicts == sorted(verdicts, key=["refused", "incomplete", "complete"].index)
    assert verdicts[0] == "refused"
    assert verdicts[len(verdicts) * 3 // 4] == "incomplete"


def test_a_flipped_bit_never_gives_wrong_figures_that_are_called_complete(machine, good):
    choose = random.Random(1)
    verdicts = set()
    for offset in [*range(0, 32, 3), *choose.sample(range(len(good)), 50), -9, -1]:
        damaged = bytearray(good)
        damaged[offset] ^= 1 << choose.randrange(8)
        verdicts.add(verdict_on(machine, damaged))
    assert verdicts >= {"refused", "incomplete"}
