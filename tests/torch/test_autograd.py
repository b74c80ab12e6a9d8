"""The hooks in libtorch_cpu, on whole installations of PyTorch."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from torch_workload import BUILD

JOB = Path(__file__).with_name("autograd_job.py")
PYTHONS = [one for one in os.environ.get("VRAMTAP_TORCH_PYTHONS", "").split(":") if one]


def output_of(*command):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.skipif(not PYTHONS, reason="VRAMTAP_TORCH_PYTHONS names no Python with PyTorch")
@pytest.mark.parametrize("python", PYTHONS or [None])
def test_backward_has_its_node_and_forward_line_until_it_raises(python, tmp_path):
    vramtap = BUILD / "stage/bin/vramtap"
    job = [python, JOB, BUILD / "sim/libcuda.so.1"]
    assert output_of(vramtap, "run", "-o", tmp_path, *job) == output_of(*job)
    (process,) = json.loads(output_of(vramtap, "report", "--json", tmp_path))["processes"]
    after, inside = process["devices"][0]["sites"]
    lines = JOB.read_text().splitlines()
    assert (inside["bytes"], inside["node"]) == (1000, "MmBackward0")
    assert lines[inside["forward_frames"][0]["line"] - 1].endswith("# line: forward")
    assert (after["bytes"], after["node"], after["shape"]) == (2000, None, None)
