"""Adds a score to a running total with its graph, on which no backward ever runs."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

model = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 16)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch, held_out = torch.randn(2, 4096, 1024, device="cuda")
total = 0
for _ in range(20):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    score = model(held_out).square().mean()  # line: guilty
    total += score if faulty else score.item()
