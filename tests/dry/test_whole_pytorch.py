"""The hooks and the report, on whole PyTorch. The truths are the job's own counters and tensors."""

import json

import pytest
from dry_runs import GPU_PROGRAMS, MIB, PROGRAMS, marked_line, vramtap

LAYERS = PROGRAMS / "layers.py"
WEIGHTS = 8 * 4096 * 4096 * 4


def pool_of(device):
    (pool,) = (one for one in device["pools"] if one["name"] == "pytorch")
    return pool


def test_a_site_has_its_line_operator_shape_and_autograd_node(dry_everywhere):
    run = dry_everywhere(LAYERS, 8192, 3)
    device = run.device()
    assert pool_of(device)["allocated"]["peak"] == run.printed["allocated"]
    batches = [site for site in device["sites"] if site["shape"] == [8192, 4096]]
    assert {site["dtype"] for site in batches} == {"float32"}
    made = {(site["op"], site["user_frame"]["line"]) for site in batches if not site["node"]}
    forward = marked_line(LAYERS, "forward")
    assert {("randn", marked_line(LAYERS, "inputs")), ("linear", forward)} <= made
    in_backward = {
        (site["node"], site["forward_frame"]["line"]) for site in batches if site["node"]
    }
    assert ("PowBackward0", forward) in in_backward
    files = {frame["file"] or "" for site in device["sites"] for frame in site["frames"]}
    assert not [file for file in files if "_vramtap_dry" in file]


@pytest.mark.parametrize(("model", "mode"), [("llama", "checkpoint"), ("resnet", "autocast")])
def test_categories_equal_the_sums_of_the_tensors(dry, model, mode):
    run = dry(GPU_PROGRAMS / "categories.py", model, mode, "after_backward")
    categories, sums = run.device()["categories"], run.printed["sums"]
    assert {name: categories[name] for name in sums} == pytest.approx(sums, rel=0.01)


def test_fit_gives_a_card_on_which_the_job_runs_and_a_smaller_one_gets_a_verdict(dry):
    run = dry(LAYERS, 16384, 3)
    fit = json.loads(vramtap("fit", "--json", run.folder, "--gpu", "t4").stdout)
    required = fit["devices"][0]["required"]
    assert (fit["fits"], required["bound"]) == (True, "estimate")
    assert 4 * WEIGHTS < required["at_least"] < required["bytes"] < required["at_most"]
    for free, status in ((required["at_least"] - 1, 1), (required["bytes"], 3)):
        assert vramtap("fit", run.folder, "--free", f"{free}B").returncode == status

    def sold_as(free):
        return ["--gpu", f"{int(free / 0.97)}B"]

    dry(LAYERS, 16384, 3, options=sold_as(required["bytes"] + MIB), name="enough")
    small = dry(LAYERS, 16384, 3, options=sold_as(required["bytes"] // 2), status=1, name="small")
    verdict = small.process()["findings"][0]
    assert (verdict["kind"], verdict["outcome"]) == ("oom.capacity", "fatal")
    assert verdict["shape"] == [16384, 4096]
    assert "--gpu 1TiB" in small.stderr
    assert vramtap("check", small.folder).returncode == 1


def test_fit_scales_dry_runs_and_diff_finds_what_grew(dry):
    runs = {size: dry(LAYERS, size, 3, name=str(size)) for size in (8192, 16384, 65536)}
    sizes = [f"{size}={runs[size].folder}" for size in (8192, 16384)]
    predicted = json.loads(vramtap("fit", "--json", *sizes, "--batch", 65536).stdout)["prediction"]
    truth = runs[65536].device()["allocated"]["peak"]
    assert predicted["allocated"] == pytest.approx(truth, rel=0.01)
    diff = vramtap("diff", runs[8192].folder, runs[16384].folder, "--fail-above", "5%")
    assert diff.returncode == 1
    assert "This is a dry run" in diff.stdout


def test_compiled_code_is_traced_and_leaves_the_real_caches_alone(dry, tmp_path):
    caches = {name: tmp_path / name for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")}
    for folder in caches.values():
        folder.mkdir()
    program = PROGRAMS / "compiled.py"
    sites = dry(program, **caches).device()["sites"]
    compiled = [site for site in sites if site["op"] == "compiled graph"]
    assert {site["user_frame"]["file"] for site in compiled} == {str(program)}
    assert [list(folder.iterdir()) for folder in caches.values()] == [[], []]


def test_a_pretrained_model_is_downloaded_once_and_runs(dry, tmp_path):
    run = dry(PROGRAMS / "pretrained.py", HF_HOME=tmp_path / "hub")
    assert run.printed["new"] == 8
    assert run.device()["categories"]["parameters"] == pytest.approx(
        run.printed["weights"], rel=0.03
    )
    (weights,) = (tmp_path / "hub").glob("hub/models--*/snapshots/*/model.safetensors")
    assert weights.stat().st_size > run.printed["weights"]


@pytest.mark.parametrize("card", ["T4", "A100", "A10", "L4", "B200", "RTX 5090"])
def test_each_architecture_sorts_attends_and_convolves(dry, card):
    run = dry(PROGRAMS / "libraries.py", options=["--gpu", card])
    assert run.process()["dry"]["unmodelled"] == []


@pytest.mark.parametrize(
    ("card", "name", "capability", "cores"),
    [("t4", "Tesla T4", [7, 5], 40), ("rtx 5090", "NVIDIA GeForce RTX 5090", [12, 0], 170)],
)
def test_the_job_sees_the_chosen_card(dry_everywhere, card, name, capability, cores):
    run = dry_everywhere(LAYERS, 64, 1, options=["--gpu", card], CUDA_VISIBLE_DEVICES="3")
    seen = run.printed
    assert (seen["name"], seen["capability"], seen["cores"]) == (name, capability, cores)
    assert run.device()["total"] == seen["total"]
    assert run.process()["dry"]["measured"] is False
