"""A run of more than 32 traces is not held whole, and every rank still counts."""

import json
import re
import shutil
from pathlib import Path

import pytest
from e2e_harness import GIB, MIB, OVERHEAD, PROGRAMS, PYTHON, SOURCES, lines, only, shell

KEPT = Path(__file__).parents[1] / "fixtures/format-2"
RANKS = 40
PASSED, FAILED, _, UNDECIDED = range(4)


def said(result):
    return " ".join(result.stdout.split())


def play_rank(machine, run, rank, *commands):
    """Ranks run one after another, so none shares its card with another."""
    script = lines("context 0", *commands)
    machine.traced(shell(), script, VRAMTAP_OUT=run, RANK=rank, WORLD_SIZE=RANKS)


def trace_of(machine, run, rank):
    return machine.folder / machine.process("--rank", str(rank), run=run)["file"]


def with_rank(machine, run, rank, *commands):
    """A copy of the run `plain`, in which one rank did something else."""
    shutil.copytree(machine.folder / "plain", machine.folder / run)
    trace_of(machine, run, rank).unlink()
    if commands:
        play_rank(machine, run, rank, *commands)
    return run


def copies(machine, fixture, run, count=RANKS):
    """Ranks that are made from one real trace, and differ a little."""
    command = [PROGRAMS / "many_ranks", only(list((KEPT / fixture).iterdir())), str(count), run]
    assert machine.plain(command).status == 0
    return run


def replace_rank(machine, run, rank, other):
    trace_of(machine, run, rank).unlink()
    shutil.copy(trace_of(machine, other, rank), machine.folder / run)


@pytest.fixture(scope="module")
def runs(new_machine):
    machine = new_machine()
    for rank in range(RANKS):
        play_rank(machine, "plain", rank, f"alloc a {1000 + 2 * rank}M")
    with_rank(machine, "larger", 21, "alloc a 1042M", "pitch extra 1M 400")
    with_rank(machine, "oom", 33, "alloc a 10M", "alloc huge 9G", "exit 1")
    return machine


def test_the_rank_that_stands_out_is_shown_with_its_sites(runs):
    result = runs.vramtap("report", "larger")
    assert re.search(r"Stands out: rank 21 on \S+ allocated 404 MiB more than", said(result))
    assert "The largest part is 400 MiB" in said(result)
    assert re.search(r"400 MiB +28% +1×", result.stdout)


def test_an_oom_on_a_small_rank_is_shown_and_fails_the_gates(runs):
    assert "First to fail: rank 33" in runs.text(run="oom")
    gate = runs.vramtap("diff", "plain", "oom", "--fail-above", "50%")
    assert gate.status == FAILED
    assert re.search(r"rank 33, pid \d+, GPU 0: it ran out of memory", said(gate))
    for text in (runs.text(run="oom"), gate.stdout):
        assert "asking for 9.00 GiB" in text
    assert runs.vramtap("fit", "oom", "--free", "8G").status == FAILED
    assert runs.vramtap("fit", "oom", "--free", "80G").status == UNDECIDED


def test_leaks_on_small_ranks_are_named_and_counted(runs):
    run = with_rank(runs, "leaky", 17)
    trace_of(runs, run, 29).unlink()
    for rank in (17, 29):
        command = [*PYTHON, SOURCES / "loops.py", "leak", "20", str(8 * MIB)]
        runs.succeed(command, PYTHONPATH=SOURCES, VRAMTAP_OUT=run, RANK=rank, WORLD_SIZE=RANKS)
    assert re.search(
        r"In rank 17 on \S+ and 1 more: .*loops\.py:\d+", said(runs.vramtap("report", run))
    )


def test_a_diff_shows_the_pair_that_grew_and_its_gate_judges_each_pair(runs):
    result = runs.vramtap("diff", "plain", "larger", "--fail-above", "399MiB")
    assert result.status == FAILED
    assert "rank 21" in result.stdout.splitlines()[0]
    assert "+400 MiB" in result.stdout.split("Changed at the peak")[1].splitlines()[1]
    assert runs.vramtap("diff", "plain", "larger", "--fail-above", "400MiB").status == PASSED


def test_the_json_of_a_diff_has_the_sites_of_every_pair(runs):
    for rank in range(RANKS):
        play_rank(runs, "doubled", rank, f"alloc a {2 * (1000 + 2 * rank)}M")
    pairs = json.loads(runs.vramtap("diff", "plain", "doubled", "--json").stdout)["pairs"]
    assert [only(pair["sites"])["delta"] for pair in pairs] == [
        (1000 + 2 * rank) * MIB for rank in range(RANKS)
    ]


def test_a_missing_or_cut_rank_keeps_the_gates_from_passing(runs):
    cut = trace_of(runs, shutil.copytree(runs.folder / "plain", runs.folder / "cut"), 5)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 3])
    for run in ("cut", with_rank(runs, "lacking", 5)):
        assert runs.vramtap("diff", "plain", run, "--fail-above", "50%").status == UNDECIDED
        assert runs.vramtap("fit", run, "--free", "80G").status == UNDECIDED


def test_fit_is_decided_to_the_byte_by_the_rank_that_needs_most(runs):
    need = (1042 + 400 + 16) * MIB + OVERHEAD
    result = runs.vramtap("fit", "larger", "--free", str(need))
    assert result.status == PASSED
    assert re.search(r"^vramtap fit .* rank 21,", result.stdout, re.MULTILINE)
    assert runs.vramtap("fit", "larger", "--free", str(need - 1)).status == FAILED


def test_fit_finds_a_needy_rank_that_neither_bound_points_to(machine):
    """The others allocate more and reserve more, and there are too many to replay them all."""
    run = copies(machine, "kept_predictions-faulty", "run", 100)
    replace_rank(machine, run, 70, copies(machine, "graph_pools-faulty", "graphs", 100))
    rows = [
        only(json.loads(machine.vramtap("fit", run, "--json", "--rank", rank).stdout)["devices"])
        for rank in ("70", "0")
    ]
    assert rows[0]["allocated"] + 64 * MIB < rows[1]["allocated"]
    assert rows[0]["reserved"] + 64 * MIB < rows[1]["reserved"]
    need = rows[0]["required"]["bytes"]
    assert need > rows[1]["required"]["bytes"] + 64 * MIB

    assert machine.vramtap("fit", run, "--free", str(need)).status == PASSED
    result = machine.vramtap("fit", run, "--free", str(need - 1))
    assert result.status == FAILED
    assert re.search(r"^vramtap fit .* rank 70,", result.stdout, re.MULTILINE)

    # With no card to judge, some keep their bounds, and those hold.
    assert "judged by the bounds" in said(machine.vramtap("fit", run))
    bounds = json.loads(machine.vramtap("fit", run, "--json").stdout)["devices"][70]["required"]
    assert bounds["at_least"] <= need <= bounds["bytes"]


def test_ranks_that_were_only_shown_to_fit_have_true_bounds(machine):
    """The card is smaller than their footprints, and there are too many to replay them all."""
    run = copies(machine, "ragged_lengths-healthy", "run", 64)

    def rows(*options):
        result = machine.vramtap("fit", run, "--json", *options)
        assert result.status == PASSED
        return json.loads(result.stdout)["devices"]

    free = only(rows("--rank", "0"))["required"]["bytes"] + 64 * MIB
    bounded = [row for row in rows("--free", str(free)) if row["required"]["bound"] != "exact"]
    assert len(bounded) >= 8
    for row in bounded[:8]:
        need = only(rows("--rank", str(row["rank"])))["required"]["bytes"]
        assert row["required"]["at_least"] <= need <= row["required"]["bytes"] <= free


def test_fit_adds_up_many_ranks_that_share_a_card(machine):
    variables = {"WORLD_SIZE": RANKS, "SIM_CAPACITY": 64 * GIB}
    jobs = [machine.start_traced(shell(), RANK=rank, **variables) for rank in range(RANKS)]
    for job in jobs:
        job.do("context 0", "alloc a 100M")
    for job in jobs:
        job.finish()
    need = RANKS * (100 * MIB + OVERHEAD + 16 * MIB)
    statuses = [
        machine.vramtap("fit", "run", "--free", str(free)).status for free in (need, need - 1)
    ]
    assert statuses == [PASSED, FAILED]
    assert only(machine.report()["gpus"])["allocated"] == RANKS * 100 * MIB


@pytest.mark.parametrize("fixture", ["kept_loss-faulty", "kept_history-oom", "sleeping-server"])
def test_the_json_of_each_rank_is_that_of_its_trace_alone(machine, fixture):
    run = copies(machine, fixture, "run")
    processes = machine.processes(run=run)
    assert [process["rank"] for process in processes] == list(range(RANKS))
    for rank in (0, 19, RANKS - 1):
        alone = machine.process(run=processes[rank]["file"])
        assert only(processes[rank]["devices"])["sites"] == only(alone["devices"])["sites"]
        assert processes[rank]["failures"] == alone["failures"]
        kinds = [[one["kind"] for one in both["findings"]] for both in (processes[rank], alone)]
        assert kinds[0] == kinds[1]


def test_the_json_of_each_pair_is_that_of_its_two_traces_alone(machine):
    both = [copies(machine, f"kept_loss-{twin}", twin) for twin in ("healthy", "faulty")]

    def pairs_of(*runs):
        return json.loads(machine.vramtap("diff", *runs, "--json").stdout)["pairs"]

    pairs = pairs_of(*both)
    assert [pair["rank"] for pair in pairs] == list(range(RANKS))
    for rank in (0, 19, RANKS - 1):
        assert pairs[rank]["categories"]["retained"] > 0
        assert pairs[rank] == only(pairs_of(*(trace_of(machine, run, rank) for run in both)))


def test_the_json_of_a_diff_has_the_ranks_that_ran_out_of_memory(machine):
    both = [copies(machine, name, name) for name in ("kept_loss-healthy", "kept_history-oom")]
    result = machine.vramtap("diff", *both, "--json", "--fail-above", "1%")
    assert result.status == FAILED
    assert all(pair["sites"] for pair in json.loads(result.stdout)["pairs"])


@pytest.mark.parametrize("change", ["cut", "replaced"])
def test_a_trace_that_changes_between_two_readings_is_an_error(machine, change):
    run = copies(machine, "kept_loss-healthy", "run")
    last, first = (trace_of(machine, run, rank) for rank in (RANKS - 1, 0))
    job = machine.start([machine.cli, "report", run, "--json"])
    job.read_line()  # it now waits for its reader, long before the last rank
    last.write_bytes(last.read_bytes()[:9000] if change == "cut" else first.read_bytes())
    result = job.finish()
    assert result.status == 2
    assert "was replaced while it was read" in " ".join(result.stderr.split())


def test_ranks_share_the_budget_for_replays_in_their_order(machine):
    processes = machine.processes(run=copies(machine, "ragged_lengths-healthy", "run", 100))
    are_exact = [only(one["devices"])["required"]["bound"] == "exact" for one in processes]
    assert are_exact == sorted(are_exact, reverse=True)
    assert (are_exact[0], are_exact[-1]) == (True, False)


def test_a_finding_that_takes_the_events_is_counted_on_ranks_that_are_not_shown(machine):
    run = copies(machine, "llama-fsdp2-after_backward", "run")
    finding = only(machine.process("--rank", "1", run=run)["findings"])
    replace_rank(machine, run, 0, copies(machine, "conv_net-oom", "oom"))
    text = said(machine.vramtap("report", run))
    assert "First to fail: rank 0" in text
    assert f"In rank 1 on node0 and {RANKS - 2} more: {finding['message']}" in text
