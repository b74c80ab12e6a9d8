"""Steps, and the findings that a driver alone can show, each beside its healthy twins."""

import os
import signal

import pytest
from e2e_harness import (
    GIB,
    MIB,
    OVERHEAD,
    PYTHON,
    SOURCES,
    functions,
    interpreters,
    only,
    shell,
    wait_until,
)


def loop(machine, case, *numbers):
    machine.succeed([*PYTHON, SOURCES / "loops.py", case, *map(str, numbers)])
    return machine.process()


def messages(process):
    return [finding["message"] for finding in process["findings"]]


def test_a_steady_loop_has_its_steps_and_both_peaks_and_no_finding(machine):
    process = loop(machine, "steady", 30)
    assert only(process["devices"])["steps"] == {
        "count": 30,
        "kind": "loop",
        "warmup_peak": 800 * MIB,
        "steady_peak": 600 * MIB,
        "growth_per_step": 0,
    }
    assert messages(process) == []
    assert "30 steps: warm-up peak 800 MiB, steady peak 600 MiB, no steady growth" in machine.text()


def test_a_job_without_a_loop_has_no_steps(machine):
    machine.play("alloc a 1G", "free a")
    assert machine.device()["steps"] is None


@pytest.mark.parametrize("case", ["leak", "leak_then_tidy_up"])
@pytest.mark.parametrize(("steps", "size"), [(20, 8 * MIB), (1000, MIB)])
def test_a_leak_is_traced_to_the_line_that_keeps_memory(machine, case, steps, size):
    process = loop(machine, case, steps, size)
    finding = only(process["findings"])
    assert (finding["kind"], finding["device"], finding["outcome"]) == ("growth", 0, None)
    assert functions(finding)[functions(finding).index("allocate") + 1] == "keep"
    assert f"still growing after {steps} steps" in finding["message"]
    assert f"still growing after {steps} steps" in machine.text("--brief")


@pytest.mark.parametrize(("steps", "size"), [(20, 8 * MIB), (1000, MIB)])
def test_growth_per_step_is_what_each_step_keeps(machine, steps, size):
    found = only(loop(machine, "leak", steps, size)["devices"])["steps"]
    assert (found["count"], found["growth_per_step"]) == (steps, size)


@pytest.mark.parametrize(("steps", "entries"), [(100, 20), (100, 60), (100, 90), (1000, 300)])
def test_a_cache_that_levels_off_is_not_a_leak(machine, steps, entries):
    assert messages(loop(machine, "cache", steps, entries)) == []


@pytest.mark.parametrize("case", ["set_up_then_loop", "set_up_then_tidy_up"])
def test_a_set_up_loop_is_not_a_leak(machine, case):
    assert messages(loop(machine, case)) == []


@pytest.mark.parametrize("staged", [0, 1], ids=["direct", "through a staging buffer"])
def test_a_set_up_loop_is_not_a_leak_when_the_work_allocates_nothing(machine, staged):
    assert messages(loop(machine, "set_up_then_compute", staged)) == []


def test_memory_that_is_taken_once_and_held_at_exit_is_not_a_leak(machine):
    process = loop(machine, "late_state")
    assert only(process["devices"])["allocated"]["current"] == GIB
    assert messages(process) == []


def test_batches_of_varying_size_are_not_a_leak(machine):
    assert messages(loop(machine, "varying_batches")) == []


@pytest.mark.parametrize("loses_events", [False, True])
def test_a_leak_is_reported_only_if_no_event_was_lost(machine, loses_events):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc first 1")
    wait_until(lambda: [one for one in machine.process()["devices"] if one["allocations"] == 1])
    if loses_events:
        collector = machine.collector()
        os.kill(collector, signal.SIGSTOP)
        try:
            job.do("quiet repeat 80000 pinned x 1 ; free-pinned x")  # more than the ring holds
        finally:
            os.kill(collector, signal.SIGCONT)
        # The gap is marked by the first event that finds room in the ring again.
        probe = ("pinned x 1", "free-pinned x")
        wait_until(lambda: job.do(*probe) and machine.process()["lost_events"])
    job.do("stream s", "quiet repeat 200 alloc-async k$i 8M s ; alloc t 100M ; free t")
    assert job.finish().status == 0
    process = machine.process()
    assert only(process["devices"])["allocated"]["current"] == 1 + 200 * 8 * MIB
    assert [one["kind"] for one in process["findings"]] == ([] if loses_events else ["growth"])


def test_a_context_that_is_not_used_is_reported_on_its_own_device(machine):
    machine.play("context 1", "alloc a 1G", SIM_DEVICES=2)
    finding = only(machine.process()["findings"])
    assert (finding["kind"], finding["device"], finding["bytes"]) == ("idle_context", 0, OVERHEAD)
    assert finding["frames"]
    assert "which costs 256 MiB" in machine.text()


@pytest.mark.parametrize("use", ["alloc b 8M", "managed b 1G", "alloc-async b 8M"])
def test_a_context_that_is_used_is_not_idle(machine, use):
    machine.play(use, "context 1", "alloc a 1G", SIM_DEVICES=2)
    assert messages(machine.process()) == []


def test_a_context_is_not_idle_if_the_job_works_nowhere(machine):
    machine.play("context 1", SIM_DEVICES=2)
    assert messages(machine.process()) == []


def cycles(machine, python, case):
    # Room for however long an interpreter puts off collecting.
    machine.succeed([python, "-S", "-B", SOURCES / "cycles.py", case], SIM_CAPACITY=1024 * GIB)
    return machine.process()


@pytest.mark.parametrize("python", interpreters())
def test_memory_that_waits_for_the_cycle_collector_is_a_late_free(machine, python):
    finding = only(cycles(machine, python, "cycle")["findings"])
    assert (finding["kind"], finding["bytes"]) == ("late_free", 8 * 64 * MIB)
    assert "from 8 steps" in finding["message"]
    assert "collect_now_and_then" in functions(finding)


@pytest.mark.parametrize("python", interpreters())
def test_a_collection_that_python_starts_by_itself_shows_a_late_free(machine, python):
    findings = cycles(machine, python, "cycle_left_to_python")["findings"]
    assert [finding["kind"] for finding in findings] == ["late_free"]


@pytest.mark.parametrize("python", interpreters())
@pytest.mark.parametrize(
    ("case", "batches"),
    [("no_cycle", 1), ("cycle_collected_each_step", 1), ("list_cleared_on_purpose", 8)],
)
def test_memory_that_is_freed_when_the_program_says_is_not_late(machine, python, case, batches):
    process = cycles(machine, python, case)
    assert only(process["devices"])["allocated"]["peak"] == batches * 64 * MIB
    assert messages(process) == []
