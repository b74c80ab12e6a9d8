"""Each remedy's predicted need, tried out."""

import importlib.util
import json
import subprocess

import pytest
from gpu_jobs import VRAMTAP, python, run

REMEDIES = "checkpointing chunked-loss efficient-attention bf16 bf16-weights fused-optimizer lora"
REMEDIES += " 8bit-optimizer accumulate=4 shard=4 expandable-segments checkpointing,bf16"
# docs/predictions.md has their errors.
KNOWN_MISSES = dict.fromkeys(["checkpointing", "lora"], "off by one segment of the logits")
NCCL = (388 << 20, 494 << 20)  # allocated and in all; a fake process group takes none


def fit(*arguments):
    done = subprocess.run([VRAMTAP, "fit", "--json", *arguments], capture_output=True, check=False)
    result = json.loads(done.stdout)
    assert result["refusal"] is None
    return result


def check_prediction(folder, program, remedies, *flags, known_miss=None):
    run(program, folder / "plain")
    run([*program, *(flags or remedies.split(","))], folder / "remedied")
    predicted = fit(folder / "plain", "--with", remedies)["prediction"]
    (truth,) = fit(folder / "remedied")["devices"]
    buffers, all_of_nccl = NCCL if "shard" in remedies else (0, 0)
    assert predicted["allocated"] - buffers == pytest.approx(truth["allocated"], rel=0.05)
    required = predicted["required"]["bytes"] - all_of_nccl
    real = truth["required"]["bytes"]
    assert predicted["required"]["at_least"] - all_of_nccl <= real
    assert real <= predicted["required"]["at_most"] - all_of_nccl
    if known_miss and required != pytest.approx(real, rel=0.05):
        pytest.xfail(known_miss)
    assert required == pytest.approx(real, rel=0.05)


@pytest.mark.parametrize("remedies", REMEDIES.split())
def test_a_remedy_needs_what_was_predicted(folder, remedies):
    if remedies == "8bit-optimizer" and not importlib.util.find_spec("bitsandbytes"):
        pytest.skip("bitsandbytes is not installed")
    eager = ["eager"] if remedies == "efficient-attention" else []
    program = python("remedied.py", "bert", "batch=8", *eager)
    check_prediction(folder, program, remedies, known_miss=KNOWN_MISSES.get(remedies))


@pytest.mark.whole_card
@pytest.mark.parametrize("remedy", ["checkpointing", "lora"])
def test_a_remedy_needs_what_was_predicted_under_trainer(folder, remedy):
    check_prediction(folder, python("reported/finetune.py"), remedy, f"--{remedy}")


@pytest.mark.parametrize(("model", "batch"), [("qwen3", 1), ("roberta", 4), ("dinov2", 8)])
def test_freeing_what_is_dead_needs_what_was_predicted(folder, model, batch):
    program = python("remedied.py", model, f"batch={batch}", "wasteful", "fused-optimizer")
    check_prediction(folder, program, "free-dead")


@pytest.mark.whole_card
def test_the_first_remedy_offered_at_an_oom_makes_the_job_finish(folder):
    program, limit = python("reported/finetune.py"), {"VRAMTAP_LIMIT": "24GiB"}
    died = run(program, folder / "died", status=1, **limit).device()
    whole = run(program, folder / "whole").device()
    assert died["required"]["bytes"] == pytest.approx(whole["required"]["bytes"], rel=0.1)
    assert died["remedies"][0]["how"] == "TrainingArguments(gradient_checkpointing=True)"
    run([*program, "--checkpointing"], folder / "cured", **limit)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("sdpa_math_fallback", "efficient-attention"), ("peft_kbit_upcast", "bf16-weights")],
)
def test_the_first_remedy_is_the_fix_of_a_reported_problem(folder, name, remedy):
    first = run(python(f"reported/{name}.py"), folder / "faulty").device()["remedies"][0]
    fixed = run(python(f"reported/{name}.py", "fixed"), folder / "fixed").device()
    assert first["name"] == remedy
    assert first["required"]["bytes"] == pytest.approx(fixed["required"]["bytes"], rel=0.1)
