"""long_run.py STEPS: trains, keeps a tensor from the middle on, and ends with a larger batch."""

import sys

import torch
from torch import nn


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(1024, 4096), nn.Linear(4096, 1024)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(x)))


steps = int(sys.argv[1])
model = nn.Sequential(*(Layer() for _ in range(6))).cuda()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for step in range(1, steps + 1):
    if step == steps // 2:
        table = torch.empty(200 << 20, dtype=torch.uint8, device="cuda")  # line: table
    batch = 32768 if step == steps else 8192
    model(torch.randn(batch, 1024, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
