"""Retainers and modules on whole PyTorch, and that a census does no harm."""

import csv
import ctypes.util
import io
import json
import os

import pytest
from dry_runs import GPU_PROGRAMS, MIB, PROGRAMS, vramtap
from retainer_table import REPORTED, Expected, check_first_finding, share_seen

EVERY_STEP = ["--steps", "all"]
GRAPH = " → autograd graph"

# For each case of keeping.py: the path and the category.
KEPT = {
    11: ("custom" + GRAPH, "other"),
    12: ("custom" + GRAPH, "other"),
    13: ("net.layers.*.frozen", "parameters"),
    14: ("net.table", "parameters"),
    15: ("net.k_cache", "kv_cache"),
    16: ("net.layers.*.frozen.main_grad", "gradients"),
    17: ("whole", "other"),
    18: ("slices[*]", "other"),
    19: ("halves[*]", "other"),
    20: ("total" + GRAPH, "other"),
    22: ("storage", "other"),
    23: ("checkpointed" + GRAPH, "other"),
    24: ("with_hook" + GRAPH, "other"),
    26: ("packed" + GRAPH, "other"),
    27: ("subclass.extra", "other"),
    28: ("node" + GRAPH, "other"),
    29: ("sparse", "other"),
    30: ("in_place" + GRAPH, "other"),
    31: ("attention.keys", "parameters"),
    32: ("attention.k.weight", "parameters"),
}


def blocks_of(run):
    table = vramtap("export", run.folder, "--format", "csv", "-o", "-").stdout
    return [row for row in csv.DictReader(io.StringIO(table)) if row["pool"] == "pytorch"]


def device_at(run, instant):
    report = json.loads(vramtap("report", "--json", "--at", instant, run.folder).stdout)
    return report["processes"][0]["devices"][0]


def test_each_way_of_keeping_a_tensor_has_its_path_and_category(dry_everywhere):
    run = dry_everywhere(PROGRAMS / "keeping.py")
    found = {}
    for row in blocks_of(run):
        if not row["died"]:
            category = "other" if row["category"] == "activations" else row["category"]
            found.setdefault(int(row["requested"]) / MIB, set()).add((row["kept_by"], category))
    assert {case: found[case] for case in KEPT} == {case: {one} for case, one in KEPT.items()}
    assert found[21] == {
        ("trained", "parameters"),
        ("trained.grad", "gradients"),
        ("optimizer.state[*]['sum']", "optimizer"),
    }
    retainers = device_at(run, "exit")["retainers"]
    ratios = {one["path"]: one["view_ratio"] for one in retainers}
    assert ratios["slices[*]"] == 18 * 256
    assert [ratios[path] for path in ("halves[*]", "whole", "batch")] == [None] * 3


@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_problem_is_told_with_its_retainer(dry, name):
    expected = REPORTED[name]
    run = dry(GPU_PROGRAMS / f"reported/{name}.py", options=EVERY_STEP, status=expected.status)
    check_first_finding(run.process(), expected)
    assert share_seen(device_at(run, "oom" if expected.status else "exit")) >= 0.95


def test_autocasts_cache_is_found_in_each_version(dry_everywhere):
    run = dry_everywhere(GPU_PROGRAMS / "reported/autocast_weight_cache.py", status=1)
    device = device_at(run, "oom")
    cached = [site for site in device["sites"] if site["dtype"] == "bfloat16"]
    assert (cached[0]["category"], cached[0]["kept_by"]) == (
        "retained",
        "autocast's cache of weights",
    )


@pytest.mark.parametrize(
    ("kind", "kept_by", "remedy"),
    [
        ("graph", "main() → total" + GRAPH, ".detach()"),
        ("hook", "main() → model.*._forward_hooks[*]", ".remove()"),
        ("memo", "positions → lru_cache[*]", "maxsize"),
        ("error", "main() → errors[*]", "str()"),
    ],
)
def test_a_leak_in_a_thread_that_has_ended_has_its_variable_and_cure(dry, kind, kept_by, remedy):
    run = dry(PROGRAMS / "leaks.py", kind, options=EVERY_STEP)
    check_first_finding(run.process(), Expected(0, "growth", kept_by, remedy))
    categories = run.device()["categories"]
    assert categories["retained"] > 10 * categories["activations"]


def test_models_that_are_kept_after_each_trial_grow_in_jumps_and_not_at_a_rate(dry, tmp_path):
    (tmp_path / "job.py").write_text(
        "import torch\n"
        "kept = []\n"
        "for trial in range(5):\n"
        "    model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048, False) for _ in range(8)])\n"
        "    optimizer = torch.optim.Adam(model.cuda().parameters())\n"
        "    for step in range(6):\n"
        "        model(torch.ones(512, 2048, device='cuda')).sum().backward()\n"
        "        optimizer.step()\n"
        "        optimizer.zero_grad()\n"
        "    kept.append((model, optimizer))\n"
    )
    message = dry("job.py", options=EVERY_STEP).process()["findings"][0]["message"]
    # Each model has 128 MiB, and Adam keeps twice that.
    assert "grew by 1.25 GiB in 5 jumps" in message
    assert "add 1.88 GiB together" in message


@pytest.mark.parametrize(("mode", "options"), [("eager", []), ("fsdp2", ["--world-size", "4"])])
def test_activations_by_module_are_those_of_memtracker(dry, mode, options):
    run = dry(PROGRAMS / "modules.py", mode, 4, options=options)
    process = run.process()
    ends = {mark["name"]: mark["time"] for mark in process["marks"]}
    blocks = [row for row in blocks_of(run) if row["category"] in ("activations", "temporaries")]

    def activations_of(module):
        return sum(
            int(row["requested"])
            for row in blocks
            if f"{row['module']}.".startswith(f"{module}.")
            and float(row["born"]) <= ends[module] < float(row["died"] or "inf")
        )

    assert len(run.printed) >= (19 if mode == "eager" else 6)
    assert {name: activations_of(name) for name in ends} == pytest.approx(run.printed, rel=0.02)


def test_like_layers_are_folded_and_a_widened_one_is_named(dry):
    plain = dry(PROGRAMS / "modules.py", "eager", name="plain")
    widened = dry(PROGRAMS / "modules.py", "eager", 4, name="widened")

    def weights(run):
        modules = run.device()["modules"]
        found = {one["path"]: one["categories"] for one in modules if "up_proj" in one["path"]}
        return {path: (one["parameters"], one["optimizer"]) for path, one in found.items()}

    layers = "model.model.layers"
    assert weights(plain) == {f"{layers}.*.mlp.up_proj": (12 * MIB, 24 * MIB)}
    assert weights(widened) == {
        f"{layers}.*.mlp.up_proj": (10 * MIB, 20 * MIB),
        f"{layers}.4.mlp.up_proj": (3 * MIB, 6 * MIB),
    }
    device = widened.device()
    assert device["categories"]["other"] < 0.05 * device["allocated"]["peak"]
    text = vramtap("report", widened.folder, "--by", "module").stdout
    assert " layers.*  (5 together)\n" in text and " layers.4\n" in text
    diff = json.loads(vramtap("diff", plain.folder, widened.folder, "--json").stdout)
    changes = diff["pairs"][0]["modules"]
    assert changes[0]["path"].startswith(f"{layers}.4.mlp")
    assert sum(change["delta"] for change in changes) == diff["pairs"][0]["delta"]["allocated"]


def test_a_compiled_layers_activations_belong_to_that_layer(dry):
    modules = dry(PROGRAMS / "modules.py", "compiled").device()["modules"]
    most = max(modules, key=lambda one: one["categories"]["activations"])
    assert most["path"] == "model.model.layers.*"


@pytest.mark.parametrize("malloc", ["glibc", "jemalloc"])
def test_censuses_beside_training_threads_change_nothing(dry_everywhere, malloc):
    preloaded = {"glibc": "", "jemalloc": ctypes.util.find_library("jemalloc")}[malloc]
    if preloaded is None:
        pytest.skip("jemalloc is not installed")
    count = int(os.environ.get("VRAMTAP_CENSUSES", "120"))
    program = PROGRAMS / "census_stress.py"
    options = [*EVERY_STEP, "--retainers", "off"]
    without = dry_everywhere(program, 0, options=options, name="without", LD_PRELOAD=preloaded)
    run = dry_everywhere(program, count, options=EVERY_STEP, LD_PRELOAD=preloaded)
    assert run.printed == without.printed
    assert (run.printed["references"], run.printed["calls"]) == (True, {"alarms": 1})
    process = run.process()
    assert process["censuses"]["count"] >= count
    assert "kept" + GRAPH in {row["kept_by"] for row in blocks_of(run)}
