"""A running average of the weights is kept on the GPU beside them."""

import copy
import sys

import torch
from torch import nn

FIXED = sys.argv[1:] == ["fixed"]
model = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(8)))
average = copy.deepcopy(model).requires_grad_(False).to("cpu" if FIXED else "cuda")
optimizer = torch.optim.SGD(model.cuda().parameters(), lr=0.01)
for _ in range(4):
    model(torch.randn(64, 4096, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    for mean, weight in zip(average.parameters(), model.parameters(), strict=True):
        mean.lerp_(weight.detach().to(mean.device), 0.01)
