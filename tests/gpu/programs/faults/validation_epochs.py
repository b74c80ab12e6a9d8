"""Alternates between training and validation under no_grad."""

import torch
from torch import nn

model = nn.Sequential(*(nn.Sequential(nn.Linear(1024, 1024), nn.ReLU()) for _ in range(8))).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    model.train()
    for _ in range(4):
        optimizer.zero_grad()
        model(torch.randn(16384, 1024, device="cuda")).mean().backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        for _ in range(6):
            output = model(torch.randn(16384, 1024, device="cuda"))
            output.mean().item()
