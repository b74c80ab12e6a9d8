"""Puts a whole dataset on the GPU, a batch at a time, then trains on it."""

import torch
from torch import nn

dataset = []
for _ in range(24):
    batch = torch.ones(8192, 1024).cuda()
    dataset.append(batch / batch.max())

model = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 16)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for batch in dataset:
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
