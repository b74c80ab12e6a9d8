"""Trains on sequences of uneven lengths, of which the last few happen to rise."""

import torch
from torch import nn

LENGTHS = [384, 200, 512, 96, 448, 310, 505, 150, 270, 64, 128, 230, 330, 410, 490]

model = nn.Sequential(
    *(nn.TransformerEncoderLayer(512, 8, dropout=0.0, batch_first=True) for _ in range(3))
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for length in LENGTHS:
    optimizer.zero_grad()
    output = model(torch.randn(16, length, 512, device="cuda"))
    output.square().mean().backward()
    optimizer.step()
