"""Asks CUDA a question in each loader worker, which gives each a context that it never uses."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"


def start_worker(_):
    if faulty:
        torch.cuda.mem_get_info()  # line: guilty


if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(
        range(16 * 4096),
        batch_size=4096,
        num_workers=4,
        worker_init_fn=start_worker,
        multiprocessing_context="spawn",
    )
    model = nn.Sequential(nn.Embedding(16 * 4096, 512), nn.Linear(512, 4096)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for tokens in loader:
        optimizer.zero_grad()
        model(tokens.cuda()).square().mean().backward()
        optimizer.step()
