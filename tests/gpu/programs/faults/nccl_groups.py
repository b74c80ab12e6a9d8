"""Makes four groups of the same ranks, and NCCL gives each its own buffers."""

import sys

import torch
import torch.distributed as dist

faulty = sys.argv[1] == "faulty"

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
groups = [dist.new_group([0]) for _ in range(4 if faulty else 1)]
tensor = torch.ones(2**24, device="cuda")
for step in range(8):
    dist.all_reduce(tensor, group=groups[step % len(groups)])  # line: guilty
    tensor.sum().item()
dist.destroy_process_group()
