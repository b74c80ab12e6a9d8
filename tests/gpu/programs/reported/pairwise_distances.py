"""Nearest neighbours by broadcasting. The differences of all pairs are most of the peak."""

import sys

import torch

CHUNKS = 8 if sys.argv[1:] == ["fixed"] else 1


def nearest(queries, points):
    return (queries[:, None] - points).square().sum(-1).argmin(1)


points = torch.randn(2048, 128, device="cuda")
for _ in range(4):
    queries = torch.randn(1024, 128, device="cuda")
    found = torch.cat([nearest(some, points) for some in queries.chunk(CHUNKS)])
print(found.sum().item())
