"""Trains, and keeps a twenty-fifth of the card at each step."""

import torch
from torch import nn

free, _ = torch.cuda.mem_get_info()
size = int(free / 24.5)  # half of one stays free, so that nothing else fails first
model = nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []
for _ in range(30):
    optimizer.zero_grad()
    model(torch.randn(1024, 1024, device="cuda")).square().mean().backward()
    optimizer.step()
    history.append(torch.empty(size, dtype=torch.uint8, device="cuda"))  # line: guilty
