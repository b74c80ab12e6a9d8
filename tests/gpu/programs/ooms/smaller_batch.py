"""Catches an OOM, and trains on with a quarter of the batch."""

import torch
from torch import nn

layers = []
for _ in range(32):
    layers += [nn.Linear(256, 256, bias=False), nn.ReLU(inplace=True)]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
free, _ = torch.cuda.mem_get_info()
rows = int(free / 24.5) // 1024
for _ in range(5):
    optimizer.zero_grad()
    try:
        model(torch.empty(rows, 256, device="cuda")).mean().backward()
    except torch.OutOfMemoryError:
        rows //= 4
    else:
        optimizer.step()
