"""Holds each batch in an object that refers to itself, which only Python's collector can free."""

import gc
import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"


class Batch:
    def __init__(self):
        self.features = torch.ones(32768, 1024, device="cuda")  # line: guilty
        self.root = self if faulty else None


model = nn.Linear(1024, 16).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
log = []
for step in range(32):
    optimizer.zero_grad()
    model(Batch().features).square().mean().backward()
    optimizer.step()
    # Enough new containers to start the collector about every sixth step.
    log += [[step] for _ in range(gc.get_threshold()[0] // 6)]
