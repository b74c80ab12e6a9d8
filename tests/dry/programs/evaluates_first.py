"""Trains under autocast, after an evaluation."""

import torch
from torch import nn


class Layer(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024))


def loss_of(model, tokens):
    with torch.autocast("cuda", torch.bfloat16):
        return nn.functional.cross_entropy(model(tokens), tokens)


def batch():
    return torch.randint(8192, (16384,), device="cuda")


with torch.device("cuda"):
    layers = nn.Sequential(*(Layer() for _ in range(12)))
    model = nn.Sequential(nn.Embedding(8192, 1024), layers, nn.Linear(1024, 8192))
optimizer = torch.optim.AdamW(model.parameters())
with torch.no_grad():
    losses = [loss_of(model, batch()) for _ in range(2)]
for _ in range(3):
    loss_of(model, batch()).backward()
    optimizer.step()
    optimizer.zero_grad()
