"""Evaluates without no_grad, so each output holds activations that no backward will use."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

model = nn.Sequential(*(nn.Sequential(nn.Linear(1024, 1024), nn.ReLU()) for _ in range(12))).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch = torch.randn(16384, 1024, device="cuda")
for _ in range(3):
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()

model.eval()
with torch.set_grad_enabled(faulty):
    for _ in range(8):
        output = model(batch)  # line: guilty
        output.mean().item()
