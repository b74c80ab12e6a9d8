"""Keeps the features of the last 12 batches: memory rises for 12 steps, then stays level."""

import collections

import torch
from torch import nn

model = nn.Linear(512, 4096).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
recent = collections.deque(maxlen=12)
for _ in range(30):
    optimizer.zero_grad()
    features = model(torch.randn(4096, 512, device="cuda"))
    features.square().mean().backward()
    optimizer.step()
    recent.append(features.detach())
