"""DistributedDataParallel copies the gradients into buckets, and keeps both."""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn

FIXED = sys.argv[1:] == ["fixed"]
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
layers = nn.Sequential(*(nn.Linear(2048, 2048, device="cuda") for _ in range(32)))
model = nn.parallel.DistributedDataParallel(layers, gradient_as_bucket_view=FIXED)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for _ in range(6):
    model(torch.randn(64, 2048, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    # DDP makes new buckets in its second step. The thread that polls NCCL must have let go of the
    # old ones by then, or the peak is left to chance.
    torch.cuda.synchronize()
    time.sleep(0.5)
dist.destroy_process_group()
