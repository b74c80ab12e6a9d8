"""Each remedy's line, pasted into a program, gives the need that was predicted.

Each loop tries several at once. With VRAMTAP_EACH_REMEDY=1 it also tries each by itself.
"""

import functools
import json
import os

import dry_runs
import pytest
import torch_environments
from dry_runs import PROGRAMS, vramtap

TOGETHER = {
    "plain": "checkpointing=3,chunked-loss,bf16,fused-optimizer,expandable-segments",
    "accelerate": "efficient-attention,bf16-weights,accumulate=2",
    "lightning": "lora,bf16,checkpointing",
    "trainer": "checkpointing,accumulate=4,8bit-optimizer,bf16",
}
EACH = "checkpointing checkpointing=3 chunked-loss efficient-attention bf16 bf16-weights lora"
EACH += " fused-optimizer 8bit-optimizer accumulate=4 shard=2 expandable-segments"
asked_for = pytest.mark.skipif(
    not os.environ.get("VRAMTAP_EACH_REMEDY"), reason="VRAMTAP_EACH_REMEDY is not set"
)
CASES = [
    *TOGETHER.items(),
    *(pytest.param(loop, one, marks=asked_for) for loop in TOGETHER for one in EACH.split()),
]


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    try:
        python = torch_environments.python_with(torch_environments.selected_versions()[-1])
    except torch_environments.Unavailable as reason:
        pytest.skip(str(reason))
    folder = tmp_path_factory.mktemp("plain")

    @functools.cache
    def run(loop):
        return dry_runs.run(python, folder, PROGRAMS / "loops.py", loop, name=loop)

    return run


@pytest.mark.parametrize(("loop", "remedies"), CASES)
def test_the_pasted_lines_give_the_predicted_need(dry, plain_run, loop, remedies):
    answer = vramtap("fit", plain_run(loop).folder, "--json", "--with", remedies)
    predicted = json.loads(answer.stdout)["prediction"]
    lines = predicted["how"].splitlines()
    exported = [line.removeprefix("export ") for line in lines if line.startswith("export ")]
    run = dry(
        PROGRAMS / "loops.py",
        loop,
        *(line for line in lines if not line.startswith("export ")),
        options=["--world-size", "2"] if "shard" in remedies else [],
        **dict(line.split("=", 1) for line in exported),
    )
    truth = run.device()
    assert predicted["allocated"] == pytest.approx(truth["allocated"]["peak"], rel=0.05)
    assert predicted["required"]["at_least"] <= truth["required"]["bytes"]
    assert truth["required"]["bytes"] <= predicted["required"]["at_most"]
