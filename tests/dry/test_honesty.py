"""What a dry run guesses, and how its report says so."""

import json

import pytest
from dry_runs import GIB, MIB, PROGRAMS, marked_line, vramtap

LAYERS = PROGRAMS / "layers.py"
LIBRARIES = PROGRAMS / "libraries.py"
VALUES = PROGRAMS / "values.py"


def test_values_take_the_job_along_its_usual_path_and_each_guess_is_listed(dry_everywhere):
    run = dry_everywhere(VALUES)
    assert run.printed == {
        "small": [18, [0, 2, 3], [0, 2, 3], [0, 0, 0, 2, 2, 3, 3], 150_000**2],
        "zeros": 0,
        "scaled": 0.5,
        "sparse": 512,
        "has_nan": False,
        "is_finite": True,
        "selected": 2048 * 1024,
        "tokens": [512] * 8,
        "boxes": 100,
        "reused": [0, 0, 0, 0],
        "scaled_steps": 3,
        "loss": 1,
        "generated": [17, 17, 17],
    }
    lines = {mark: marked_line(VALUES, mark) for mark in ("read", "reused", "mask", "experts")}
    assert run.guessed_lines("size") >= {lines["mask"], lines["experts"]}
    assert marked_line(VALUES, "boxes") in run.guessed_lines("size") | run.guessed_lines("value")
    assert run.guessed_lines("value") >= {lines["read"], lines["reused"]}
    assert min(run.guessed_lines("value") | run.guessed_lines("size")) == lines["read"]
    assert f"values.py:{lines['mask']}" in run.stderr
    # The mask's size is only an upper bound, so a gate may fail only on what came before it.
    assert vramtap("check", run.folder, "--max-allocated", "64MiB").returncode == 3
    assert vramtap("check", run.folder, "--max-allocated", "7MiB").returncode == 1


def test_a_gate_inside_a_range_cannot_judge(dry_everywhere):
    run = dry_everywhere(LIBRARIES)
    # An H100 kept these for the backward pass: the input, the output, and cuDNN's reserve.
    assert run.printed["kept_by_lstm"] == pytest.approx(4 * MIB + 8 * MIB + 92274944, rel=0.03)
    facts, device = run.process()["dry"], run.device()
    assert facts["unmodelled"] == []
    assert {"cuDNN's workspaces", "blocks that wait for another stream"} <= set(facts["estimated"])
    assert device["ranges"]["reserved"]["at_most"] >= device["reserved"]["peak"] + 4 * 64 * MIB
    for figure, ends in device["ranges"].items():
        limits = (ends["at_least"] - 1, ends["at_least"], ends["at_most"] - 1, ends["at_most"])
        statuses = [
            vramtap("check", run.folder, f"--max-{figure}", f"{limit}B").returncode
            for limit in limits
        ]
        assert statuses == [1, 3, 3, 0], figure


def test_a_library_that_is_not_modelled_is_named_and_no_gate_passes(dry):
    run = dry(LIBRARIES, "unmodelled")
    assert run.process()["dry"]["unmodelled"] == [
        "cuFFT",
        "cuSOLVER",
        "the size of what repeat_interleave gives",
    ]
    assert "Not modelled, so it may need more: cuFFT; cuSOLVER;" in run.stderr
    assert vramtap("check", run.folder, "--max-allocated", "50GiB").returncode == 3
    assert vramtap("check", run.folder, "--max-allocated", "1MiB").returncode == 1
    assert vramtap("fit", run.folder, "--gpu", "H200").returncode == 3


def test_a_steady_job_is_stopped_and_every_view_says_that_it_was_dry(dry, tmp_path):
    run = dry(LAYERS, 1024, 1000, "evaluate")
    stopped = run.process()["dry"]["stopped"]
    assert stopped["steady"] and run.printed["step"] < stopped["steps"] < 15
    assert run.device()["allocated"]["peak"] < 8 * GIB
    assert "were not seen" in " ".join(run.stderr.split())
    assert vramtap("check", run.folder, "--no-growth").returncode == 0
    views = [["report"], ["report", "--brief"], ["fit"], ["check"], ["top", "--once"]]
    views += [["diff", run.folder], ["export", "--format", "csv", "-o", tmp_path / "a.csv"]]
    for view in views:
        done = vramtap(*view, run.folder)
        assert "dry run" in done.stdout + done.stderr, view
    assert json.loads(vramtap("fit", "--json", run.folder).stdout)["devices"][0]["dry"]


def test_steps_chooses_where_it_stops(dry):
    asked = dry(LAYERS, 64, 1000, options=["--steps", "20"], name="asked").process()
    assert asked["dry"]["stopped"] == {"steps": 20, "steady": False}
    assert asked["devices"][0]["steps"]["count"] == 20
    whole = dry(LAYERS, 64, 20, "evaluate", options=["--steps", "all"])
    assert whole.process()["dry"]["stopped"] is None
    assert whole.device()["allocated"]["peak"] > 8 * GIB
    assert (
        vramtap(
            "diff", whole.folder, whole.folder.with_name("asked"), "--fail-above", "5%"
        ).returncode
        == 3
    )


def test_a_job_that_leaks_is_not_stopped_before_it_runs_out(dry):
    run = dry(LAYERS, 8192, 1000, "leak", options=["--gpu", "8GiB"], status=1)
    verdict = run.process()["findings"][0]
    assert verdict["kind"] == "oom.growth"
    assert verdict["user_frame"]["line"] == marked_line(LAYERS, "inputs")


def test_an_endless_loop_with_no_optimizer_is_stopped(dry):
    source = "import torch\nwhile True: torch.ones(2**20, device='cuda').sum().item()"
    assert dry("-c", source).process()["dry"]["stopped"]["steady"]


def test_a_loop_that_comes_before_training_is_not_where_it_stops(dry, tmp_path):
    (tmp_path / "job.py").write_text(
        "import torch\n"
        "for _ in range(300): torch.ones(2**20, device='cuda').cpu()\n"
        "weight = torch.ones(2**28, device='cuda', requires_grad=True)\n"
        "torch.optim.SGD([weight])\n"
    )
    assert dry("job.py").device()["allocated"]["peak"] == GIB


def test_no_gate_passes_if_batches_varied_before_the_stop_unless_the_steps_were_chosen(dry):
    source = (
        "import torch\n"
        "optimizer = torch.optim.SGD([torch.ones(1, device='cuda', requires_grad=True)])\n"
        "for step in range(1000):\n"
        "    torch.ones(2**24 >> step % 3, device='cuda')\n"
        "    optimizer.step()\n"
    )
    for name, options, status in (("steady", [], 3), ("chosen", ["--steps", "5"], 0)):
        run = dry("-c", source, options=options, name=name)
        assert vramtap("check", run.folder, "--max-allocated", "1GiB").returncode == status
        assert ("batches vary" in run.stderr) == (status == 3)
