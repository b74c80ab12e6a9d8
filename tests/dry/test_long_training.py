"""A training run that has outgrown its trace, and then runs out of memory."""

import json

import pytest
from dry_runs import PROGRAMS, marked_line, vramtap

PROGRAM = PROGRAMS / "long_run.py"
STEPS = 600


def test_the_oom_of_a_thinned_run_has_its_need_its_remedies_and_its_last_steps(dry):
    small_card = ["--gpu", "6GiB", "--steps", "all"]
    died = dry(PROGRAM, STEPS, options=[*small_card, "--max-size", "128KiB"], status=1, name="died")
    short = dry(PROGRAM, 6, options=small_card, status=1, name="short").device()
    assert died.process()["thinned"]
    device = died.device()
    assert device["required"]["bytes"] == pytest.approx(short["required"]["bytes"], rel=0.02)
    first, expected = device["remedies"][0], short["remedies"][0]
    assert first["name"] == expected["name"] == "checkpointing"
    assert first["allocated"] == pytest.approx(expected["allocated"], rel=0.01)

    between = ["--from", "step:5", "--to", f"step:{STEPS - 5}"]
    (grown,) = json.loads(vramtap("diff", died.folder, *between, "--json").stdout)["devices"]
    assert [(site["user_frame"]["line"], site["delta"]) for site in grown["sites"]] == [
        (marked_line(PROGRAM, "table"), 200 << 20)
    ]
    left_out = vramtap("report", died.folder, "--at", f"step:{STEPS // 3}")
    assert left_out.returncode == 2
    assert "--max-size" in left_out.stderr
