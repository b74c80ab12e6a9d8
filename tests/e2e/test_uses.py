"""Last uses, dead and idle memory, and what must stay unknown."""

import csv
import textwrap

import diff_runs
import pytest
from e2e_harness import GIB, MIB, PYTHON, ROUTES, SOURCES, lines, only, shell, site_of

PREAMBLE = """\
from ctypes import *
from driver import allocate, cuda, free, kernel, use_cuda
use_cuda()
MIB = 1 << 20
use = kernel(1, [8])
def work(size):
    block = allocate(size)
    for _ in range(20):
        use(block)
    free(block)
"""


def job(machine, source, status=0, **variables):
    """Returns the numbers of the lines of `source` that end with a comment, by that comment."""
    text = PREAMBLE + textwrap.dedent(source)
    (machine.folder / "job.py").write_text(text)
    result = machine.traced([*PYTHON, "job.py"], PYTHONPATH=SOURCES, **variables)
    assert result.status == status, result.stderr
    return {line.partition("  # ")[2]: n for n, line in enumerate(text.splitlines(), 1)}


def kinds(machine):
    return [finding["kind"] for finding in machine.process()["findings"]]


@pytest.mark.parametrize("route", ROUTES)
def test_launches_copies_and_memsets_are_uses_by_every_route(machine, route):
    sizes = {"dead": 1, "launched": 2, "to": 4, "from": 8, "cleared": 16, "never": 32}
    machine.play(
        *(f"alloc {name} {size}M" for name, size in sizes.items()),
        "kernel dead launched to from cleared",
        "alloc peak 64M",
        "kernel peak launched",
        "copy to from",
        "memset cleared",
        route=route,
    )
    dead = machine.device()["dead"]
    assert (dead["bytes"], dead["unknown"], dead["peak_if_freed"]) == (MIB, 32 * MIB, 126 * MIB)


KEPT_THEN_PEAK = """
    kept = allocate(1024 * MIB)  # made
    use(kept)  # used
    {before}
    peak = allocate(512 * MIB)
    use(peak)
    {after}
    for _ in range(20):
        use(peak)
"""


def test_dead_memory_is_told_with_its_last_use_and_the_saving(machine):
    at = job(machine, KEPT_THEN_PEAK.format(before="", after=""))
    finding = only(machine.process()["findings"])
    assert (finding["kind"], finding["bytes"]) == ("dead_memory", GIB)
    assert finding["predicted_peak"] == GIB
    # The helper module is the job's own code too, so each line is a caller.
    assert at["made"] in [frame["line"] for frame in finding["frames"]]
    assert finding["last_use"]["function"].endswith("launch")
    assert site_of(machine.device(), GIB)["dead"] == GIB
    assert "1.00 GiB of the 1.50 GiB at the peak is never used again" in machine.text("--brief")


LATER_USES = {
    "an address inside it": "use(kept + 12345)",
    "a field of a struct": "kernel(2, [4, 24])(c_int(), (c_uint64 * 3)(0, 0, kept))",
    "a library's kernel": "kernel(2, [8], is_library_kernel=True)(kept)",
    "one of many": "kernel(2, [80])((c_uint64 * 10)(*range(peak, peak + 9), kept))",
    "a handle that is used again": "cuda.cuModuleUnload(None); kernel(1, [8, 8])(0, kept); "
    "use = kernel(2, [8])",
    "a download": "cuda.cuMemcpyDtoH_v2_ptds(byref(c_int()), c_uint64(kept), c_size_t(4))",
    "a copy of rows": "cuda.cuMemcpy2D_v2((c_uint64 * 16)(0, 0, 2, 0, kept))",
    "a batch": "cuda.cuMemcpyBatchAsync_v2((c_uint64 * 2)(peak, peak), (c_uint64 * 2)(peak, kept), "
    "(c_size_t * 2)(8, 8), c_size_t(2), None, None, c_size_t(), None)",
}


@pytest.mark.parametrize("how", LATER_USES)
def test_a_block_that_is_used_later_is_in_use(machine, how):
    job(machine, KEPT_THEN_PEAK.format(before="", after=LATER_USES[how]))
    dead = machine.device()["dead"]
    assert (dead["bytes"], dead["unknown"], kinds(machine)) == (0, 0, [])


HIDDEN_USES = {
    "a graph": {
        "before": "graph, executable = c_void_p(), c_void_p(); "
        "cuda.cuGraphCreate(byref(graph), 0); "
        "cuda.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64())",
        "after": "assert cuda.cuGraphLaunch(executable, None) == 0",
    },
    "NCCL": {"after": "kernel(2, [8], '_Z25ncclDevKernel_AllReduce')(0)"},
    "a kernel with no arguments": {"after": "kernel(2, [])()"},
    "an uploaded table": {
        "before": "table = c_uint64(allocate(64)); "
        "cuda.cuMemcpyHtoD_v2(table, (c_uint64 * 2)(7, kept + 8), c_size_t(16))",
        "after": "use(table)",
    },
    "a table too long to read": {
        "before": "table = c_uint64(allocate(MIB)); "
        "rows = (c_uint64 * 40000)(*[table.value] * 39999, kept); "
        "cuda.cuMemcpyHtoD_v2(table, rows, c_size_t(320000))",
    },
    "a filled table": {"before": "kernel(2, [4, 8], 'FillFunctorIlE')(c_int(), kept)"},
    "a table in pinned memory": {
        "before": "table = c_uint64(); cuda.cuMemAllocHost_v2(byref(table), c_size_t(64))",
        "after": "use(table)",
    },
    "a texture": {"before": "cuda.cuTexObjectCreate(None, (c_uint64 * 18)(2, kept), None, None)"},
    "another process": {
        "before": "assert cuda.cuIpcGetMemHandle((c_char * 64)(), c_uint64(kept)) == 0"
    },
}


@pytest.mark.parametrize("how", HIDDEN_USES)
def test_what_may_be_used_unseen_is_unknown(machine, how):
    job(machine, KEPT_THEN_PEAK.format(**{"before": "", "after": ""} | HIDDEN_USES[how]))
    dead = machine.device()["dead"]
    assert (dead["bytes"], dead["idle"], kinds(machine)) == (0, 0, [])
    assert dead["unknown"] >= GIB


def test_a_launch_that_fails_is_not_read(machine):
    after = "assert cuda.cuLaunchKernelEx(None, c_void_p(1), c_void_p(8), None) == 1"
    source = "\n    kernel(1, [8])(0)" + KEPT_THEN_PEAK.format(before="", after=after)
    job(machine, source, SIM_FAIL="cuLaunchKernelEx:4:1")
    assert machine.device()["dead"]["bytes"] == GIB


def test_a_flag_in_pinned_memory_hides_nothing(machine):
    before = "flag = c_uint64(); cuda.cuMemAllocHost_v2(byref(flag), c_size_t(4))"
    job(machine, KEPT_THEN_PEAK.format(before=before, after="use(flag)"))
    assert machine.device()["dead"]["bytes"] == GIB


def test_an_old_driver_steps_down_and_says_so(machine):
    job(machine, KEPT_THEN_PEAK.format(before="", after=""), SIM_DRIVER_VERSION=12020)
    process = machine.process()
    assert "12.4" in only(process["warnings"])
    assert (only(process["devices"])["dead"]["bytes"], process["findings"]) == (0, [])


def test_uses_can_be_turned_off(machine):
    script = lines("context 0", "alloc a 1M", "kernel a", "alloc b 1M", "kernel b")
    result = machine.vramtap("run", "--uses", "off", "-o", machine.out, *shell(), script=script)
    assert result.status == 0
    device = machine.device()
    assert (device["watched"]["uses"], device["dead"]["peak_if_freed"]) == (0, None)


def test_a_saving_that_another_peak_undoes_is_no_finding(machine):
    job(machine, "\n    work(1500 * MIB)" + KEPT_THEN_PEAK.format(before="", after=""))
    assert (machine.device()["dead"]["bytes"], kinds(machine)) == (GIB, [])


def test_a_small_job_is_not_told_of_its_dead_memory(machine):
    job(machine, KEPT_THEN_PEAK.format(before="", after="").replace("MIB", "MIB // 8"))
    assert (machine.device()["dead"]["bytes"], kinds(machine)) == (128 * MIB, [])


def test_what_waits_while_another_loop_runs_is_idle(machine):
    source = """
        weights, state = allocate(100 * MIB), allocate(200 * MIB)
        for _ in range(5):
            use(weights), use(state)
        for _ in range(30):
            use(weights)
            work(50 * MIB)
        use(state)
    """
    job(machine, source)
    dead = machine.device()["dead"]
    assert (dead["idle"], dead["bytes"], kinds(machine)) == (200 * MIB, 0, [])


OUT_OF_MEMORY = """
    old, weights = allocate(3072 * MIB), allocate(2048 * MIB)
    for step in range(30):
        use(weights)
        if step < {last_step}:
            use(old)
        work(MIB)
    allocate(4096 * MIB)
"""


def test_at_an_oom_a_block_that_is_long_overdue_is_dead(machine):
    job(machine, OUT_OF_MEMORY.format(last_step=10), status=1)
    dead = machine.device("--at", "oom")["dead"]
    assert (dead["bytes"], dead["by_rhythm"], dead["peak_if_freed"]) == (3 * GIB, True, 6 * GIB)
    verdict, finding = machine.process()["findings"]
    assert "3.00 GiB of what was held had gone unused" in verdict["remedy"]
    assert finding["kind"] == "dead_memory"


def test_at_an_oom_a_block_that_keeps_its_rhythm_is_not_dead(machine):
    job(machine, OUT_OF_MEMORY.format(last_step=29), status=1)
    assert machine.device("--at", "oom")["dead"]["bytes"] == 0
    assert kinds(machine) == ["oom.capacity"]


def test_a_kill_makes_nothing_dead(machine):
    running = machine.start_traced(shell())
    running.do("context 0", "alloc a 1G", "kernel a", "alloc b 1G", "repeat 2 kernel b")
    running.kill()
    running.finish()
    assert machine.device()["dead"]["bytes"] == 0


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_full_trace_does_not_take_an_early_use_for_the_last(machine, is_kept):
    churn = "repeat 60000 quiet alloc x $i1 ; quiet kernel x ; quiet free x"
    rest = [churn, "kernel a"] if is_kept else [churn, "kernel a", churn]
    machine.play("alloc a 1G", "kernel a", "sleep 300", *rest, VRAMTAP_MAX_SIZE="64K")
    assert machine.process()["thinned"]
    table = machine.vramtap("export", machine.out, "--format", "csv", "-o", "-").stdout
    row = only([row for row in csv.DictReader(table.splitlines()) if row["bytes"] == str(GIB)])
    assert row["last_use"] or not is_kept
    assert float(row["last_use"] or "inf") > float(row["born"]) + 0.3


def test_a_long_job_is_watched_at_first_and_then_left_alone(machine):
    step = ["alloc old 1G", "kernel old", "alloc new 1G", "repeat 5000 quiet kernel new"]
    machine.play("alloc rare 512M", "kernel rare", *[*step, "free old", "free new"] * 280)
    device = machine.device()
    assert not device["watched"]["whole"]
    assert 1_000_000 < device["watched"]["uses"] < 1_400_000
    # The block that is seldom used may have been used while nothing was watched.
    assert (device["dead"]["bytes"], device["dead"]["idle"]) == (GIB, 512 * MIB)
    finding = only(machine.process()["findings"])
    assert (finding["kind"], finding["predicted_peak"]) == ("dead_memory", 3 * GIB // 2)
    assert "at best" in finding["remedy"]


def test_a_much_higher_peak_late_in_a_job_is_watched(machine):
    early = ["alloc a 1M", "repeat 1200000 quiet kernel a", "sleep 300", "kernel a"]
    step = ["alloc old 1G", "kernel old", "alloc new 1G", "repeat 20 quiet kernel new"]
    machine.play(*early, *[*step, "free old", "free new", "sleep 100"] * 8)
    assert machine.device()["watched"]["stretches"] == 2
    finding = only(machine.process()["findings"])
    assert (finding["kind"], finding["predicted_peak"]) == ("dead_memory", GIB)


def test_a_jump_of_overhead_is_tied_to_its_call(machine):
    source = """
        assert cuda.cuCtxSetLimit(0, c_size_t(16384)) == 0  # limit
        work(MIB)
    """
    at = job(machine, source)
    owner = only(machine.device()["overhead_owners"])
    assert (owner["cause"], owner["user_frame"]["line"]) == ("stack_limit", at["limit"])
    assert owner["bytes"] == machine.device()["overhead"] - 256 * MIB > GIB
    finding = only(machine.process()["findings"])
    assert (finding["kind"], finding["bytes"]) == ("overhead", owner["bytes"])
    assert "a stack limit of 16.0 KiB" in finding["message"]


def test_overhead_that_is_gone_by_the_peak_is_no_finding(machine):
    source = """
        import time
        assert cuda.cuCtxSetLimit(0, c_size_t(8192)) == 0
        time.sleep(0.3)
        assert cuda.cuCtxSetLimit(0, c_size_t(1024)) == 0
        time.sleep(0.3)
        work(4096 * MIB)
    """
    job(machine, source)
    assert only(machine.device()["overhead_owners"])["bytes"] > GIB
    assert kinds(machine) == []


def test_a_last_use_is_never_dated_before_its_launch(machine):
    source = """
        import time
        from driver import kernel
        launch = kernel(1, [8])
        for size in range(1000, 1100):
            address = allocate(size)
            end = time.monotonic() + 30e-6
            while time.monotonic() < end:
                pass
            launch(address)
    """
    diff_runs.job(machine, source)
    table = machine.vramtap("export", machine.out, "--format", "csv", "-o", "-").stdout
    waits = [
        float(row["last_use"]) - float(row["born"]) for row in csv.DictReader(table.splitlines())
    ]
    assert len(waits) == 100
    assert min(waits) > 28e-6
