"""Rank N allocates N + 1 MiB. With the argument `oom`, rank 1 then runs out of memory."""

import os
import sys

import driver

rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["SLURM_PROCID"])
driver.use_cuda()
driver.allocate((rank + 1) << 20)
if sys.argv[1:] == ["oom"] and rank == 1:
    driver.allocate(9 << 30)
