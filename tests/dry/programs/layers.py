"""layers.py BATCH STEPS [leak] [evaluate]: trains eight wide layers."""

import json
import sys

import torch
from torch import nn

batch, steps = map(int, sys.argv[1:3])
model = nn.Sequential(*(nn.Linear(4096, 4096, bias=False, device="cuda") for _ in range(8)))
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
kept = []
for step in range(steps):
    inputs = torch.randn(batch, 4096, device="cuda")  # line: inputs
    loss = model(inputs).square().mean()  # line: forward
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if "leak" in sys.argv:
        kept.append(inputs)
    print(json.dumps({"step": step + 1}))
trained = torch.cuda.max_memory_allocated()
if "evaluate" in sys.argv:
    torch.empty(8 << 30, dtype=torch.uint8, device="cuda")
card = torch.cuda.get_device_properties(0)
figures = {"allocated": trained, "name": card.name, "capability": [card.major, card.minor]}
print(json.dumps(figures | {"total": card.total_memory, "cores": card.multi_processor_count}))
