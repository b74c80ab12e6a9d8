"""Appends each batch's logits to one tensor on the GPU, where their argmax would do."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

model = nn.Linear(512, 6144).cuda()
predictions = torch.empty(0, device="cuda")
with torch.no_grad():
    for _ in range(16):
        logits = model(torch.randn(1024, 512, device="cuda"))
        result = logits if faulty else logits.argmax(1).float()
        predictions = torch.cat([predictions, result])  # line: guilty
