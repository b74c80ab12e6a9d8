"""Catches an OOM, and dies of an error of its own."""

import torch

free, _ = torch.cuda.mem_get_info()
weights = torch.empty(int(0.6 * free), dtype=torch.uint8, device="cuda")
try:
    cache = torch.empty_like(weights)
except torch.OutOfMemoryError as error:
    raise ValueError("the engine could not start") from error
