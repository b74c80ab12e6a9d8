"""Sorts batches smallest first, so that none fits in a segment cached for an earlier one."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

layer = nn.Linear(2048, 2048).cuda()
sizes = [8192 + 512 * step for step in range(12)]
with torch.no_grad():
    for rows in sorted(sizes, reverse=not faulty):
        layer(torch.ones(rows, 2048, device="cuda")).sum().item()  # line: guilty
