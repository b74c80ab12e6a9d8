"""Kept traces, most from a real GPU, read with none of the binaries that made them."""

import json
from pathlib import Path

import pytest
from dead_table import PREDICTED, check_prediction, check_unused_at_oom
from e2e_harness import MIB, only
from trace_chunks import EVENTS, chunks_of

FIXTURES = Path(__file__).parents[1] / "fixtures"


def runs_with(key):
    """Every kept run, of any format version, for which `key` is expected."""
    cases = [
        pytest.param(file.parent / name, facts, id=f"{file.parent.name}/{name}")
        for file in sorted(FIXTURES.glob("*/expected.json"))
        for name, facts in json.loads(file.read_text()).items()
        if key in facts
    ]
    assert cases
    return pytest.mark.parametrize(("run", "expected"), cases)


def findings_of(machine, run):
    report = machine.report(run=run)
    assert report["complete"]
    return [finding for process in report["processes"] for finding in process["findings"]]


@runs_with("finding")
def test_a_fault_is_found_on_its_line(machine, run, expected):
    frames = [
        one["user_frame"] for one in findings_of(machine, run) if one["kind"] == expected["finding"]
    ]
    assert {(Path(frame["file"]).name, frame["line"]) for frame in frames} == {(*expected["line"],)}
    assert "{}:{}".format(*expected["line"]) in machine.text(run=run)


@runs_with("healthy")
def test_a_healthy_program_has_no_finding(machine, run, expected):
    assert [finding["kind"] for finding in findings_of(machine, run)] == []


@runs_with("twins")
def test_a_finding_predicts_the_peak_of_the_fixed_twin(machine, run, expected):
    faulty, fixed = (machine.process(run=run / name) for name in ("faulty", "fixed"))
    check_prediction(faulty, fixed, PREDICTED[expected["twins"]])


@runs_with("unused")
def test_an_oom_names_what_the_job_had_done_with(machine, run, expected):
    check_unused_at_oom(machine.process(run=run), expected["unused"])


@runs_with("cause")
def test_an_oom_has_its_cause_and_an_account_that_adds_up(machine, run, expected):
    verdict = findings_of(machine, run)[0]
    assert (verdict["kind"], verdict["outcome"]) == (expected["cause"], "fatal")
    account = verdict["account"]
    parts = [account[part] for part in ("in_use", "cached", "other_pools", "overhead", "free")]
    parts += [other["bytes"] for other in account["other_processes"]]
    assert sum(parts) == pytest.approx(account["total"], rel=0.01)


@runs_with("sums")
def test_categories_are_the_sums_of_the_real_tensors(machine, run, expected):
    device = machine.device(run=run)
    assert only(device["pools"])["allocated"]["peak"] == expected["allocated"]
    found = {name: device["categories"][name] for name in expected["sums"]}
    assert found == pytest.approx(expected["sums"], rel=0.01)
    assert sum(device["categories"].values()) == device["allocated"]["peak"]


@runs_with("peaks")
def test_a_compiled_model_has_pytorchs_peaks_and_an_operator_for_each_tensor(
    machine, run, expected
):
    device = machine.device(run=run)
    for name in ("allocated", "reserved"):
        assert only(device["pools"])[name]["peak"] == expected["peaks"][name]
    assert {"compiled graph", "CompiledFunctionBackward"} <= {one["op"] for one in device["sites"]}
    assert all(site["op"] for site in device["sites"] if site["shape"] is not None)


@runs_with("top_row")
def test_the_top_row_of_a_diff_is_the_edit(machine, run, expected):
    sides = run / "before", run / "after"
    pair = only(json.loads(machine.vramtap("diff", *sides, "--json").stdout)["pairs"])
    text = machine.vramtap("diff", *sides).stdout
    if expected["top_row"] is None:
        assert pair["sites"] == []
        assert "No site changed" in text
    else:
        line, how = expected["top_row"]["line"], expected["top_row"]["how"]
        top = next(site for site in pair["sites"] if site["delta"] > 0)
        assert top["user_frame"]["line"] == line
        assert how in top["changes"]
        assert f"train.py:{line} " in text.split("Changed at the peak\n")[1].splitlines()[0]


def test_a_peak_that_moves_within_backward_is_not_taken_for_a_longer_life(machine):
    run = FIXTURES / "format-1/upcast-edit"
    output = machine.vramtap("diff", run / "before", run / "after", "--json").stdout
    sites = only(json.loads(output)["pairs"])["sites"]
    assert only([one for one in sites if one["op"] == "NllLossBackward0"])["changes"] == [
        "peak_moved"
    ]


def test_the_graphs_that_share_a_private_pool_are_counted(machine):
    finding = only(findings_of(machine, FIXTURES / "format-2/graph_per_shape-faulty"))
    assert "captured 16 CUDA graphs" in finding["remedy"]


@runs_with("apart")
def test_the_peaks_of_two_ranks_that_never_met_are_not_added(machine, run, expected):
    report = machine.report(run=run)
    peaks = [only(process["devices"])["allocated"]["peak"] for process in report["processes"]]
    assert only(report["gpus"])["allocated"] == sum(peaks) - expected["apart"]


@runs_with("spilled")
def test_a_spilled_run_replays_exactly_and_needs_what_a_roomy_one_does(machine, run, expected):
    roomy, spilled = (
        only(json.loads(machine.vramtap("fit", run / name, "--json").stdout)["devices"])
        for name in ("roomy", "spilled")
    )
    assert roomy["replay"]["worst_error"] == spilled["replay"]["worst_error"] == 0
    assert roomy["required"] == spilled["required"]
    assert machine.device(run=run / "spilled")["spilled"]["peak"] > 0


@runs_with("xla_peak")
def test_jax_has_its_own_peak(machine, run, expected):
    assert only(machine.device(run=run)["pools"])["allocated"]["peak"] == expected["xla_peak"]
    assert "MEM_FRACTION=0.0" in machine.text(run=run)


@runs_with("points")
def test_each_mark_has_the_frameworks_own_figures_less_what_is_asleep(machine, run, expected):
    for name, figures in expected["points"].items():
        away = expected["cache"] if name == "asleep" else 0
        at = machine.device("--at", f"mark:{name}", run=run)["at"]
        assert [at["allocated"] + away, at["reserved"] + away] == figures


@runs_with("direct")
def test_direct_allocations_are_grouped_by_library(machine, run, expected):
    groups = {one["library"]: one["bytes"] for one in machine.device(run=run)["direct"]}
    assert groups.items() >= expected["direct"].items()
    assert set(groups) >= {"NCCL", "cuBLAS", "cuDNN", "cuFFT", "cuSOLVER"}


THINNED = pytest.mark.parametrize(
    "trace", sorted(FIXTURES.glob("thinned/*.vtrace")), ids=lambda path: path.stem
)


@THINNED
def test_a_thinned_trace_has_its_first_and_last_steps(machine, trace):
    """Its job keeps 2 MiB a step, for 400 steps."""
    for step in (1, 399):
        for instant in (f"step:{step}", f"mark:after {step}"):
            assert machine.device("--at", instant, run=trace)["at"]["allocated"] == step * 2 * MIB
    assert machine.vramtap("report", trace, "--at", "step:200").status == 2


@THINNED
def test_a_thinned_trace_with_no_closing_summary_is_read_from_a_keyframe(machine, trace):
    data = trace.read_bytes()
    chunks = list(chunks_of(data))
    while chunks[-1][0] != EVENTS:
        chunks.pop()
    (machine.folder / "cut.vtrace").write_bytes(data[:12] + b"".join(chunks))
    process = machine.process(run="cut.vtrace")
    assert not process["complete"]
    assert only(process["devices"])["allocated"]["peak"] == 400 * 2 * MIB
    assert only(process["failures"])["bytes"] == 100 << 30
