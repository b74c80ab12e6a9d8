"""Remedies, predicted from kept traces. The truths are the figures of runs that had them."""

import json
import re
from pathlib import Path

import pytest
from e2e_harness import GIB, only

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEPT = FIXTURES / "remedies"
TRUTHS = json.loads((KEPT / "truths.json").read_text())


@pytest.fixture
def fit(machine):
    def answer(*arguments, status=0):
        done = machine.vramtap("fit", *map(str, arguments), "--json")
        assert done.status == status, done.stderr
        return json.loads(done.stdout)

    return answer


def words(text):
    return " ".join(text.split())


def names(answer):
    return [plan["name"] for plan in answer["remedies"]]


def plan_named(answer, name):
    return only([plan for plan in answer["remedies"] if plan["name"] == name])


@pytest.mark.parametrize(
    ("run", "remedies"), [(run, case) for run, cases in TRUTHS.items() for case in cases if case]
)
def test_a_prediction_is_close_to_the_run_with_those_remedies(fit, run, remedies):
    allocated, required = TRUTHS[run][remedies]
    prediction = fit(KEPT / run, "--with", remedies)["prediction"]
    assert prediction["allocated"] == pytest.approx(allocated, rel=0.05)
    assert prediction["required"]["bound"] == "estimate"
    assert prediction["required"]["at_least"] <= required <= prediction["required"]["at_most"]


@pytest.mark.parametrize("name", ["late_zero_grad", "embedding_kv_cache"])
def test_freeing_dead_memory_gives_the_need_of_the_fixed_program(fit, name):
    twins = FIXTURES / f"format-2/{name}-twins"
    prediction = fit(twins / "faulty", "--with", "free-dead")["prediction"]
    fixed = only(fit(twins / "fixed")["devices"])
    assert prediction["allocated"] == pytest.approx(fixed["allocated"], rel=0.05)
    assert prediction["required"]["bytes"] == pytest.approx(fixed["required"]["bytes"], rel=0.05)


@pytest.mark.parametrize(
    ("run", "assumed"),
    [
        ("llama-in-a-layer", "cross-entropy over 32000 classes"),
        ("llama-in-backward", "of state for AdamW"),
        ("llama-in-second-step", "like the one before"),
        ("resnet-in-a-stage", "scaled from those that ran"),
        ("mixtral-in-a-layer", "more layers like those that ran"),
    ],
)
def test_a_job_that_died_gets_its_whole_need(fit, run, assumed):
    allocated, required = TRUTHS[run.partition("-")[0]][""]
    device = only(fit(KEPT / run)["devices"])
    assert device["required"]["bound"] == "estimate"
    assert device["required"]["bytes"] == pytest.approx(required, rel=0.1)
    assert device["required"]["at_least"] < device["required"]["bytes"]
    assert device["completed"]["allocated"] == pytest.approx(allocated, rel=0.1)
    assert assumed in "; ".join(device["completed"]["assumed"])


@pytest.mark.parametrize("remedies", ["checkpointing", "bf16", "accumulate=4", "chunked-loss"])
def test_remedies_are_predicted_for_layers_that_never_ran(fit, remedies):
    prediction = fit(KEPT / "llama-in-a-layer", "--with", remedies)["prediction"]
    assert prediction["required"]["bytes"] == pytest.approx(TRUTHS["llama"][remedies][1], rel=0.1)


def test_a_job_that_died_before_any_layer_ended_keeps_its_lower_bound(machine, fit):
    answer = fit(KEPT / "resnet-in-first-layer")
    assert only(answer["devices"])["required"]["bound"] == "at_least"
    assert answer["remedies"] == []
    assert (
        "lower the batch size" in machine.vramtap("report", KEPT / "resnet-in-first-layer").stdout
    )
    assert "--spill" in fit(KEPT / "resnet-in-first-layer", "--with", "bf16", status=3)["refusal"]


def test_one_forward_pass_over_experts_is_no_leak(machine):
    report = json.loads(machine.vramtap("report", "--json", KEPT / "mixtral-in-a-layer").stdout)
    assert [one["kind"] for one in only(report["processes"])["findings"]] == ["oom.capacity"]


def test_the_summary_of_an_oom_has_the_whole_need_and_the_best_three(machine):
    run = KEPT / "llama-in-backward"
    text = machine.vramtap("report", "--brief", run).stdout
    report = json.loads(machine.vramtap("report", "--json", run).stdout)
    plans = only(only(report["processes"])["devices"])["remedies"]
    assert len(plans) > 3
    rows = re.findall(r"^ +\S+ GiB  (\w.*)", text.partition("What would fit")[2], re.M)
    assert all(
        row.startswith(plan["steps"][0]["label"])
        for row, plan in zip(rows[:3], plans[:3], strict=True)
    )
    assert all(step["line"] in text for plan in plans[:3] for step in plan["steps"])
    assert " more: vramtap fit" in text
    assert "It died in the backward pass of its first step" in words(text)
    assert text.index("Out of memory") < text.index("What would fit") < text.index("Alive at")
    assert plans[0]["how"] in only(report["processes"])["findings"][0]["remedy"]


def test_a_gate_that_fails_on_an_oom_says_what_would_fit(machine, fit):
    run = KEPT / "llama-in-backward"
    done = machine.vramtap("check", run, "--max-allocated", "80GiB")
    assert done.status == 1
    assert fit(run)["remedies"][0]["how"] in done.stdout


def test_plans_that_fit_come_first_and_of_those_the_ones_with_the_same_results(fit):
    answer = fit(KEPT / "llama", "--free", "10GiB", status=1)
    order = [
        (plan["required"]["bytes"] > 10 * GIB, plan["changes_results"])
        for plan in answer["remedies"]
    ]
    fitting = [one for one in order if not one[0]]
    assert order[: len(fitting)] == sorted(fitting)
    assert {(False, False), (False, True), (True, False)} <= set(order)
    assert TRUTHS["llama"][names(answer)[0]][1] <= 10 * GIB


def test_a_combination_is_offered_where_no_remedy_is_enough_alone(fit):
    answer = fit(KEPT / "llama", "--free", "4.4GiB", status=1)
    first = answer["remedies"][0]
    assert len(first["steps"]) > 1 and first["required"]["bytes"] <= answer["free"]
    for left_out in first["steps"]:
        rest = ",".join(step["name"] for step in first["steps"] if step != left_out)
        need = fit(KEPT / "llama", "--with", rest)["prediction"]["required"]["bytes"]
        assert need * 1.05 > answer["free"]


def test_the_fewest_layers_parts_and_gpus_are_given(fit):
    free = TRUTHS["mixtral"][""][1] * 0.88
    answer = fit(KEPT / "mixtral", "--free", f"{int(free) >> 20}MiB", status=1)
    layers = plan_named(answer, "checkpointing")["fewest_layers"]
    assert layers["modules"] == f"model.model.layers.0 to model.model.layers.{layers['count'] - 1}"
    gpus = int(only([name[6:] for name in names(answer) if name.startswith("shard=")]))
    assert "accumulate=4" in names(answer)

    def is_enough(remedy):
        need = fit(KEPT / "mixtral", "--with", remedy)["prediction"]["required"]["bytes"]
        return need * 1.05 <= answer["free"]

    assert not is_enough("accumulate=2")
    for name, least in (("checkpointing", layers["count"]), ("shard", gpus)):
        assert is_enough(f"{name}={least}") and not is_enough(f"{name}={least - 1}")


def test_accumulating_with_batch_norm_is_said_to_change_results(fit):
    assert plan_named(fit(KEPT / "resnet"), "accumulate=2")["changes_results"]
    assert not plan_named(fit(KEPT / "vit"), "accumulate=2")["changes_results"]


@pytest.mark.parametrize(
    ("run", "remedy", "reason"),
    [
        *(("llama-remedied", one, "already") for one in ("checkpointing", "chunked-loss", "bf16")),
        *(("llama-remedied", one, "already") for one in ("lora", "fused-optimizer")),
        ("llama", "efficient-attention", "already"),
        ("resnet", "lora", "nothing that it would change"),
        ("resnet", "chunked-loss", "nothing that it would change"),
        ("resnet", "free-dead", "nothing that it would change"),
        ("../format-2/llama-fsdp2-after_backward", "shard=2", "already"),
        ("../format-2/gpt2-compiled", "checkpointing", "torch.compile"),
        ("../format-2/embedding_kv_cache-twins/fixed", "8bit-optimizer", "trains nothing"),
    ],
)
def test_a_remedy_is_not_offered_where_it_is_in_use_or_does_not_apply(
    machine, fit, run, remedy, reason
):
    report = json.loads(machine.vramtap("report", "--json", KEPT / run).stdout)
    offered = names(only(only(report["processes"])["devices"]))
    assert remedy not in offered
    assert reason in fit(KEPT / run, "--with", remedy, status=3)["refusal"]


def test_no_gate_passes_inside_the_error_of_an_estimate(fit):
    need = fit(KEPT / "llama", "--with", "bf16")["prediction"]["required"]
    assert need["at_most"] >= 1.09 * need["bytes"]
    for free, status in (
        (need["at_least"] - 1, 1),
        (need["bytes"], 3),
        (need["at_most"] - 1, 3),
        (need["at_most"], 0),
    ):
        fit(KEPT / "llama", "--with", "bf16", "--free", f"{free}B", status=status)


@pytest.mark.parametrize("options", [[], ["--with", "checkpointing"]])
def test_no_gate_passes_on_a_job_that_died(fit, options):
    assert fit(KEPT / "llama-in-backward", "--gpu", "H200", *options, status=3)["fits"] is None


def test_the_largest_batch_says_how_to_keep_the_effective_one(machine, fit):
    allocated, required = TRUTHS["llama"]["accumulate=4"]
    runs = (f"4={KEPT / 'llama-batch-4'}", f"8={KEPT / 'llama'}")
    free = f"{int(required * 1.1) >> 20}MiB"
    kept = fit(*runs, "--free", free)["accumulation"]
    assert (kept["effective_batch"], kept["parts"], kept["batch"]) == (8, 4, 2)
    assert kept["allocated"] == pytest.approx(allocated, rel=0.05)
    assert "accumulate 4 parts of 2" in machine.vramtap("fit", *runs, "--free", free).stdout


@pytest.mark.parametrize(
    "typed",
    [
        ["--with", "BF16, Fused_Optimizer,"],
        ["--with=fused-optimizer", "--with", "bf16"],
        ["--with", "bf16,fused-optimizer,bf16"],
    ],
)
def test_a_list_as_people_type_it_gives_the_same_answer(fit, typed):
    assert fit(*typed, KEPT / "vit") == fit(KEPT / "vit", "--with", "bf16,fused-optimizer")


def test_a_number_past_what_there_is_means_all(fit):
    answer = fit(KEPT / "vit", "--with", "checkpointing=999,accumulate=999")
    assert answer["prediction"]["with"] == "checkpointing,accumulate=64"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("flash", "efficient-attention"),
        ("", "names no remedy"),
        ("bf16=2", "takes no number"),
        ("shard=1", "from 2"),
        ("accumulate=two", "whole number"),
        ("shard=2,shard=4", "twice"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(machine, typed, message):
    done = machine.vramtap("fit", KEPT / "vit", "--with", typed)
    assert done.status == 2 and message in done.stderr


def test_a_short_jobs_summary_has_the_need_itself_and_a_sparkline_of_its_work(machine):
    run = FIXTURES / "format-2/late_zero_grad-twins/fixed"
    brief = machine.vramtap("report", "--brief", run).stdout.splitlines()
    need = only([line for line in brief if "Needs" in line])
    assert "between" not in need and need in machine.vramtap("report", run).stdout.splitlines()
    bars = only([line for line in brief if line.startswith("  allocated")]).split()[-1]
    assert not bars.startswith("▁" * 6)
