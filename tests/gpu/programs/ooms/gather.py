"""Picks 28,260,000 rows from a batch of 8 GiB, which makes a result of 107.80 GiB."""

import torch

batch = torch.empty(2**21, 1024, device="cuda")
rows = torch.randint(len(batch), (28_260_000,), device="cuda")
picked = batch[rows]  # line: guilty
