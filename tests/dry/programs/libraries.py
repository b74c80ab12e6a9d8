"""Uses cuDNN, CUB, a stream, a graph and the profiler; `unmodelled` adds what has no model."""

import json
import sys

import torch
import torch.nn.functional as F
from torch import nn

network = nn.Sequential(nn.Conv2d(64, 64, 3), nn.BatchNorm2d(64)).cuda()
network(torch.randn(16, 64, 56, 56, device="cuda")).sum().backward()
heads = torch.randn(2, 4, 256, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
F.scaled_dot_product_attention(heads, heads, heads).sum().backward()
tokens = torch.randint(1000, (8, 4096), device="cuda")
nn.Embedding(1000, 8, device="cuda")(tokens).sum().backward()  # sorts them, with CUB

recurrent = nn.LSTM(256, 512, 2).cuda()
before = torch.cuda.memory_allocated()
sequence = torch.randn(128, 32, 256, device="cuda")
output = recurrent(sequence)[0]
kept = torch.cuda.memory_allocated() - before
output.sum().backward()

side = torch.cuda.Stream()
for _ in range(4):
    torch.empty(64 << 20, dtype=torch.uint8, device="cuda").record_stream(side)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = sequence * 2
graph.replay()
with torch.profiler.profile():
    sequence.sum()

if "unmodelled" in sys.argv:
    torch.fft.fft(sequence)
    sequence.repeat_interleave((sequence > 0).sum((1, 2)), dim=0)
    torch.linalg.qr(sequence[0])
print(json.dumps({"kept_by_lstm": kept}))
