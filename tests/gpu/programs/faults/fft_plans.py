"""Transforms signals of ever new lengths, and the plan cache keeps a plan for each."""

import sys

import torch

faulty = sys.argv[1] == "faulty"

signal = torch.randn(2**21, dtype=torch.complex64, device="cuda")
for step in range(48):
    # Lengths with a large prime factor have the largest plans.
    length = 1_500_001 + (2 * step if faulty else 0)
    torch.fft.fft(signal[:length]).real.sum().item()  # line: guilty
