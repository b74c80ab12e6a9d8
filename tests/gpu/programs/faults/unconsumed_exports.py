"""Exports a new copy of the weights each step. No process takes them, so none is ever freed."""

import sys

import torch
from torch import nn
from torch.multiprocessing.reductions import reduce_tensor

faulty = sys.argv[1] == "faulty"

model = nn.Linear(8192, 4096).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch = torch.randn(1024, 8192, device="cuda")
weights = model.weight.detach()
for _ in range(12):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    reduce_tensor(weights.clone() if faulty else weights)  # line: guilty
