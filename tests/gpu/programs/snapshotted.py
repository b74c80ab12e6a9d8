"""snapshotted.py FILE [HOW…]: trains a little, and dumps PyTorch's own snapshot to FILE.

It prints the allocator's counters at the dump. Each HOW is one of:

late       recording starts after the first step
cut        only the last 300 entries are kept
state      no entries are kept
native     stacks have C++ frames too
streams    some blocks are used on a second stream, and the cache is emptied once
graph      a CUDA graph keeps a private pool
leak       each step's output is kept, until the memory fraction is used up
observer   the dump is made by an observer of that OOM, and not in its handler
"""

import contextlib
import json
import pickle
import sys

import torch
from torch import nn

file, *how = sys.argv[1:]
MIB = 2**20


def record():
    torch.cuda.memory._record_memory_history(
        "state" if "state" in how else "all",
        stacks="all" if "native" in how else "python",
        max_entries=300 if "cut" in how else 1_000_000,
    )


def dump(*_oom):
    with open(file, "wb") as output:
        pickle.dump(torch.cuda.memory._snapshot(), output)
    stats = torch.cuda.memory_stats()
    figures = {name: stats[f"{name}_bytes.all.current"] for name in ("allocated", "reserved")}
    figures |= {f"{name}_peak": stats[f"{name}_bytes.all.peak"] for name in list(figures)}
    print(json.dumps(figures))


def layer():
    """These widths leave remainders that are too small for the allocator to split off."""
    return nn.Sequential(nn.Linear(700, 2900), nn.GELU(), nn.Linear(2900, 700))


def use_side_stream(batch):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        doubled = batch * 2
    torch.cuda.current_stream().wait_stream(side)
    doubled.record_stream(torch.cuda.current_stream())
    return doubled


def capture_graph():
    static = torch.ones(3 * MIB, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = (static * 2).sin()
    return graph, static, result


def train(model, steps, kept):
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(steps):
        batch = torch.randn(4000 + 90 * (step % 3), 700, device="cuda")
        if "streams" in how:
            batch = use_side_stream(batch)
        output = model(batch)  # line: forward
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if "leak" in how:
            kept.append(output.detach().clone())  # line: guilty
        if step == 0 and "late" in how:
            record()
        if step == 1 and "streams" in how:
            torch.cuda.empty_cache()
    return optimizer


def main():
    torch.cuda.init()
    if "late" not in how:
        record()
    if "observer" in how:
        torch._C._cuda_attach_out_of_memory_observer(dump)
    if "leak" in how:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(1000 * MIB / total)
    kept = [capture_graph()] if "graph" in how else []
    model = nn.Sequential(*(layer() for _ in range(3))).cuda()  # line: model
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        kept.append(train(model, 200 if "leak" in how else 5, kept))
    if "observer" not in how:
        dump()


main()
