"""Asks for more than the driver has left, which the pool gets by emptying its cache."""

import torch

free, _ = torch.cuda.mem_get_info()
torch.empty(int(0.6 * free), dtype=torch.uint8, device="cuda")
result = torch.empty(int(0.7 * free), dtype=torch.uint8, device="cuda")
assert torch.cuda.memory_stats()["num_alloc_retries"] == 1
