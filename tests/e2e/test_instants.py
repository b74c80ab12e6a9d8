"""report --at with a time or a step, and diff between two instants of one run."""

import json

import diff_runs
import pytest
from e2e_harness import GIB, MIB, only, shell, wait_until

# Its lines count from 3.
LOOP = """
    import ctypes; kept, first, second = (ctypes.c_uint64() for _ in range(3))
    for step in range(1, 1001):
        cuda.cuMemAlloc_v2(ctypes.byref(first), 7 * MIB)
        cuda.cuMemAlloc_v2(ctypes.byref(second), 7 * MIB)
        if step % 10 == 0:
            cuda.cuMemAlloc_v2(ctypes.byref(kept), MIB)
            mark(f"after {step}")
        cuda.cuMemFree_v2(first)
        cuda.cuMemFree_v2(second)
"""


@pytest.fixture
def looped(machine):
    diff_runs.job(machine, LOOP)
    return machine


def between(machine, start, end):
    result = machine.vramtap("diff", machine.out, "--from", start, "--to", end, "--json")
    assert (result.status, result.stderr) == (0, "")
    return only(json.loads(result.stdout)["devices"])


@pytest.mark.parametrize("step", [1, 2, 29, 30, 499, 500, 1000])
def test_a_step_of_a_long_loop_is_found_though_the_summary_merges_them(looped, step):
    sites = looped.device("--at", f"step:{step}")["sites"]
    kept = [site["count"] for site in sites if site["user_frame"]["line"] == 8]
    assert sum(kept) == step // 10


@pytest.mark.parametrize("step", [1, 5, 30, 199, 200])
def test_a_step_ends_after_all_that_its_turn_makes_and_frees(machine, step):
    source = """
        import ctypes; many = [ctypes.c_uint64() for _ in range(9)]; big = ctypes.c_uint64()
        kept = [ctypes.c_uint64() for _ in range(200)]
        for step, one in enumerate(kept):
            used = many[: 3 + step % 7]
            for each in used:
                cuda.cuMemAlloc_v2(ctypes.byref(each), 3 * MIB)
            cuda.cuMemAlloc_v2(ctypes.byref(big), 200 * MIB)
            cuda.cuMemFree_v2(big)
            cuda.cuMemAlloc_v2(ctypes.byref(one), 2 * MIB)
            for each in used:
                cuda.cuMemFree_v2(each)
        for one in kept:
            cuda.cuMemFree_v2(one)
    """
    diff_runs.job(machine, source)
    assert machine.device("--at", f"step:{step}")["at"]["allocated"] == step * 2 * MIB


def test_a_time_may_be_typed_in_any_usual_way(machine):
    machine.play("alloc a 1G", "sleep 400", "alloc b 2G", "sleep 400", "free a", "sleep 50")
    peak = machine.device()["allocated"]["peak_time"]
    after = peak + 0.2
    forms = [f"{after:.3f}s", f"{after * 1000:.0f} ms", f"0:{after:06.3f}", f"0 min {after:.3f} s"]
    assert {machine.device("--at", form)["at"]["allocated"] for form in forms} == {3 * GIB}
    assert machine.device("--at", f"{peak - 0.2:.3f}s")["at"]["allocated"] == GIB


@pytest.mark.parametrize(
    ("instant", "words"),
    [
        ("50", "such as 50s"),
        ("-5s", "such as 50s"),
        ("nans", "such as 50s"),
        ("step:0", "step:N from 1"),
        ("step:x", "step:N from 1"),
        ("1:", "such as 50s"),
        ("step:1001", "only 1000 steps"),
        ("2h", "this run has only"),
    ],
)
def test_an_instant_that_cannot_be_is_refused_with_the_reason(looped, instant, words):
    result = looped.vramtap("report", looped.out, f"--at={instant}")
    assert (result.status, result.stdout) == (2, "")
    assert words in " ".join(result.stderr.split())


def test_diff_names_the_line_that_grew_between_two_marks(looped):
    device = between(looped, "mark:after 100", "mark:after 400")
    assert device["delta"]["allocated"] == 30 * MIB
    site = only(device["sites"])
    assert (site["user_frame"]["line"], site["count_before"], site["count_after"]) == (8, 10, 40)
    text = looped.vramtap("diff", looped.out, "--from", "mark:after 100").stdout
    assert "+90.0 MiB  job.py:8" in text


def test_diff_compares_an_earlier_instant_with_the_present_of_a_running_job(machine):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc a 1G", "sleep 200", "alloc b 2G", "free a")
    wait_until(lambda: [one for one in machine.process()["devices"] if one["frees"] == 1])
    assert between(machine, "peak", "now")["delta"]["allocated"] == -GIB


def test_diff_names_the_ranks_that_did_not_get_to_both_instants(machine):
    for rank, steps in enumerate([1000, 12]):
        diff_runs.job(machine, LOOP.replace("1001", str(steps + 1)), RANK=rank, WORLD_SIZE=3)
    command = ["diff", machine.out, "--from", "step:5", "--to", "step:30"]
    shown, left_out = machine.vramtap(*command).stdout.split("Left out")
    assert "rank 1" in left_out
    assert "missing (2)" in " ".join(shown.split())
    result = json.loads(machine.vramtap(*command, "--json").stdout)
    assert (only(result["devices"])["rank"], only(result["left_out"])["rank"]) == (0, 1)


def test_diff_of_one_run_needs_an_instant_and_takes_no_second_run(looped):
    assert "--from" in looped.vramtap("diff", looped.out).stderr
    assert looped.vramtap("diff", looped.out, looped.out, "--from", "peak").status == 2
