"""What each byte is: categories judged by the job's real tensors, and shapes by their sizes."""

import importlib.util
import math

import pytest
from gpu_jobs import MIB, line_of, place, pool, python, run

MODELS = ["resnet", "llama"]
MODES = ["fp32", "autocast", "checkpoint", "reentrant", "accumulation", "fsdp2"]
CASES = [
    *((model, mode, "after_backward") for model in MODELS for mode in MODES),
    *((model, mode, "in_forward") for model in MODELS for mode in ("fp32", "fsdp2")),
    ("llama", "lora", "after_backward"),
]
ITEM_SIZES = {
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "bfloat16": 2,
    "float16": 2,
    "float32": 4,
    "int32": 4,
    "float64": 8,
    "int64": 8,
    "uint64": 8,
}


def total(sites):
    return sum(site["bytes"] for site in sites)


def dense_size(site):
    return site["count"] * math.prod(site["shape"]) * ITEM_SIZES[site["dtype"]]


@pytest.mark.parametrize(("model", "mode", "instant"), CASES)
def test_categories_equal_the_sums_of_the_real_tensors(folder, model, mode, instant):
    if mode == "lora" and not importlib.util.find_spec("peft"):
        pytest.skip("peft is not installed")
    job = run(python("categories.py", model, mode, instant), folder)
    device = job.device()
    # Otherwise the peak is not the instant at which the program took its sums.
    assert pool(device, "pytorch")["allocated"]["peak"] == job.printed["allocated"]
    categories, sums = device["categories"], job.printed["sums"]
    assert {name: categories[name] for name in sums} == pytest.approx(sums, rel=0.01)
    assert sum(categories.values()) == device["allocated"]["peak"]
    if instant == "in_forward":
        assert categories["activations"] > 256 * MIB


@pytest.mark.parametrize("mode", ["fp32", "autocast"])
@pytest.mark.parametrize("model", MODELS)
def test_nearly_all_bytes_at_the_peak_have_a_shape_that_fits_their_size(folder, model, mode):
    device = run(python("categories.py", model, mode), folder).device()
    sites = [site for site in device["sites"] if site["pool"] == "pytorch"]
    shaped = [site for site in sites if site["shape"] is not None]
    described = [site for site in shaped if site["dtype"] and site["op"]]
    assert total(described) >= 0.95 * total(sites)

    # A strided tensor may span more than its elements, but few are strided so.
    too_small = [site for site in shaped if site["requested"] < dense_size(site)]
    assert [(site["op"], site["shape"], site["requested"]) for site in too_small] == []
    exact = [site for site in shaped if site["requested"] == dense_size(site)]
    assert total(exact) >= 0.99 * total(shaped)


def test_a_block_made_in_backward_leads_to_its_forward_line(folder):
    sites = run(python("forward_line.py"), folder).device()["sites"]
    large = {site["node"]: site for site in sites if site["bytes"] == 256 * MIB}
    gradient = large["MmBackward0"]
    assert place(gradient["forward_frame"]) == line_of("forward_line.py", "forward")
    assert (gradient["dtype"], gradient["shape"]) == ("float32", [8192, 8192])
    assert large[None].get("forward_frame") is None
