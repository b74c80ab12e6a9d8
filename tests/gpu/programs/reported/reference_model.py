"""A frozen copy of the model stays on the GPU, although its outputs could be computed first."""

import copy
import sys

import torch
from torch import nn

FIXED = sys.argv[1:] == ["fixed"]
model = nn.Sequential(*(nn.Linear(4096, 4096, device="cuda") for _ in range(8)))
batches = torch.randn(4, 64, 4096, device="cuda")
if FIXED:
    with torch.no_grad():
        outputs = [model(batch) for batch in batches]
else:
    reference = copy.deepcopy(model).requires_grad_(False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for number, batch in enumerate(batches):
    before = outputs[number] if FIXED else reference(batch)
    (model(batch) - before - batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
