"""Copies all the logits to float32 at once for the loss, where a chunk at a time would do."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"


def loss_of(logits, targets):
    logits = logits.float()  # line: guilty
    return nn.functional.cross_entropy(logits, targets, reduction="sum").item()


def evaluate(head, chunks):
    logits = head(torch.randn(4096, 512, dtype=torch.bfloat16, device="cuda"))
    targets = torch.randint(65536, (4096,), device="cuda")
    return sum(map(loss_of, logits.chunk(chunks), targets.chunk(chunks)))


head = nn.Linear(512, 65536, bias=False, dtype=torch.bfloat16, device="cuda")
with torch.no_grad():
    for _ in range(5):
        evaluate(head, chunks=1 if faulty else 32)
