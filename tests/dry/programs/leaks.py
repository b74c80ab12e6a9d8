"""leaks.py KIND: everything is local to a function that returns before the job ends."""

import functools
import sys
import threading
import time

import torch
from torch import nn


@functools.cache
def positions(length):
    return torch.ones(length, 1024, device="cuda")


def main(kind):
    model = nn.Sequential(*(nn.Linear(1024, 1024, device="cuda") for _ in range(4)))
    total, errors = 0, []
    for step in range(60):
        time.sleep(0.01)  # as the kernels would take
        batch = torch.ones(1024, 1024, device="cuda")
        if kind == "graph":
            total += model(batch).mean()
            continue
        with torch.no_grad():
            output = model(batch)
        if kind == "hook":
            model[0].register_forward_hook(lambda *_, output=output: None)
        elif kind == "memo":
            positions(1024 + step)
        else:
            try:
                check(output)
            except ValueError as error:
                errors.append(error)


def check(output):
    raise ValueError


worker = threading.Thread(target=main, args=sys.argv[1:])
worker.start()
worker.join()
