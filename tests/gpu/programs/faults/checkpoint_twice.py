"""Loads a checkpoint onto the GPU, next to the model's own copy, and keeps it while training."""

import io
import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

model = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(6))).cuda()
file = io.BytesIO()
torch.save(model.state_dict(), file)
file.seek(0)

checkpoint = torch.load(file, map_location=None if faulty else "cpu")  # line: guilty
model.load_state_dict(checkpoint)
optimizer = torch.optim.Adam(model.parameters(), fused=True)
batch = torch.randn(2048, 4096, device="cuda")
for _ in range(6):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
