"""Accumulates gradients, so that Adam's state first appears after the eighth backward."""

import torch
from torch import nn

model = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(4))).cuda()
optimizer = torch.optim.Adam(model.parameters(), fused=True)
for step in range(1, 21):
    model(torch.randn(2048, 4096, device="cuda")).square().mean().backward()
    if step % 8 == 0:
        optimizer.step()
        optimizer.zero_grad()
