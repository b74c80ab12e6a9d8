"""One process as rank 0 of many."""

import pytest
from dry_runs import PROGRAMS, vramtap

SHARDED = PROGRAMS / "sharded.py"
WEIGHTS = 8 * 4096 * 4096 * 4


@pytest.mark.parametrize(("mode", "ranks"), [("fsdp2", 16), ("ddp", 4)])
def test_a_rank_holds_its_share_and_opens_no_socket(dry_everywhere, mode, ranks):
    run = dry_everywhere(SHARDED, mode, options=["--world-size", ranks])
    assert run.printed == {"sum": ranks, "names": ranks, "sockets": []}
    share = WEIGHTS // ranks if mode == "fsdp2" else WEIGHTS
    assert run.device()["categories"]["optimizer"] == pytest.approx(2 * share, rel=0.01)
    assert (run.report()["ranks"]["world_size"], run.report()["ranks"]["missing"]) == (ranks, [])
    assert f"Only rank 0 of {ranks} ran" in run.stderr
    assert vramtap("check", run.folder, "--max-allocated", "20GiB").returncode == 0


def test_torchrun_starts_only_rank_0_and_gloo_waits_for_nobody(dry_everywhere):
    torchrun = ["-m", "torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 3]
    run = dry_everywhere(*torchrun, SHARDED, "gloo")
    assert run.printed == {"sum": 6, "names": 6, "sockets": []}
    assert run.process()["rank"] == 0
    assert "NCCL" not in [use["library"] for use in run.device()["direct"]]
