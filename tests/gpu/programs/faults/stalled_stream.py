"""Runs far ahead of a slow stream, which must catch up before its batches can be reused."""

import sys

import torch

faulty = sys.argv[1] == "faulty"

side = torch.cuda.Stream()
for _ in range(10):
    batch = torch.ones(2**26, device="cuda")  # line: guilty
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        batch.mul_(2)
        torch.cuda._sleep(400_000_000)  # cycles
    batch.record_stream(side)
    del batch
    if not faulty:
        side.synchronize()
torch.cuda.synchronize()
