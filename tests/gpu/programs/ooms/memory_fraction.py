"""Limits itself to a tenth of the card, then asks for 6% twice."""

import torch

torch.cuda.set_per_process_memory_fraction(0.1)
_, total = torch.cuda.mem_get_info()
first = torch.empty(int(0.06 * total), dtype=torch.uint8, device="cuda")
second = torch.empty(int(0.06 * total), dtype=torch.uint8, device="cuda")
