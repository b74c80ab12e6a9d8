"""Runs out in its first forward pass. Memory rises with each layer, yet nothing leaks."""

import torch
from torch import nn

layers = []
for _ in range(64):
    layers += [nn.Linear(256, 256, bias=False), nn.ReLU(inplace=True)]
model = nn.Sequential(*layers).cuda()
free, _ = torch.cuda.mem_get_info()
batch = torch.empty(int(free / 40.5) // 1024, 256, device="cuda")
model(batch).sum().backward()  # line: guilty
