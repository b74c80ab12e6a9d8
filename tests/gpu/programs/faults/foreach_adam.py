"""Steps Adam on all layers at once, which takes one more copy of the parameters."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

model = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(8))).cuda()
optimizer = torch.optim.Adam(model.parameters(), foreach=faulty, fused=not faulty)
batch = torch.randn(4, 4096, device="cuda")
for _ in range(5):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()  # line: guilty
