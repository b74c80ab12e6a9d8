"""Pins 1.1 GiB of host memory, which PyTorch rounds up to 2 GiB."""

import sys

import torch

faulty = sys.argv[1] == "faulty"

size = int((1.1 if faulty else 1) * 2**30)
staging = torch.empty(size, dtype=torch.uint8, pin_memory=True)  # line: guilty
for chunk in staging.chunk(4):
    chunk.cuda(non_blocking=True).max().item()
