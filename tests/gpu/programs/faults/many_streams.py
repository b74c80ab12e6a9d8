"""Multiplies on 32 streams, and cuBLAS keeps a workspace for each."""

import sys

import torch

faulty = sys.argv[1] == "faulty"

matrix = torch.ones(256, 256, device="cuda")
torch.cuda.synchronize()
streams = [torch.cuda.Stream() for _ in range(32 if faulty else 1)]
for step in range(32):
    with torch.cuda.stream(streams[step % len(streams)]):
        (matrix @ matrix).sum().item()  # line: guilty
