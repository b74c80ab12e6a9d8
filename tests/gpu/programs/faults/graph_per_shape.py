"""Captures a graph for each batch size into one pool, where padding would need only one."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

model = nn.Sequential(nn.Linear(256, 8192), nn.ReLU(), nn.Linear(8192, 256)).cuda()
model.requires_grad_(False)
inputs, outputs = torch.randn(2, 8192, 256, device="cuda")
torch.cuda.synchronize()
stream = torch.cuda.Stream()
with torch.cuda.stream(stream):
    model(inputs[:64])  # cuBLAS cannot start up during a capture

pool = torch.cuda.graph_pool_handle()
graphs = []
for rows in range(512, 8193, 512) if faulty else [8192]:
    graphs.append(torch.cuda.CUDAGraph())
    with torch.cuda.graph(graphs[-1], pool=pool, stream=stream):
        outputs[:rows] = model(inputs[:rows])  # line: guilty
for graph in graphs:
    graph.replay()
torch.cuda.synchronize()
