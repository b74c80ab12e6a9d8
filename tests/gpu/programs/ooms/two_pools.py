"""Asks PyTorch for 60% of the card while as much lies idle in CuPy's cache."""

import cupy
import torch

free, _ = torch.cuda.mem_get_info()
size = int(0.6 * free)
cupy.empty(size, dtype=cupy.uint8)
torch.empty(size, dtype=torch.uint8, device="cuda")
