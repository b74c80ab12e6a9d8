"""Leaves four small tensors spread over a huge cached segment, then asks for half the card."""

import torch

free, _ = torch.cuda.mem_get_info()
torch.empty(int(0.6 * free), dtype=torch.uint8, device="cuda")
scratch, results = [], []
for _ in range(4):
    scratch.append(torch.empty(int(0.14 * free), dtype=torch.uint8, device="cuda"))
    results.append(torch.empty(2**24, dtype=torch.uint8, device="cuda"))  # line: survivors
scratch.clear()
torch.empty(free // 2, dtype=torch.uint8, device="cuda")
