"""unused.py CASE: runs out of memory, most often beside memory that it has done with."""

import sys

import torch
from torch import nn

MIB = 1 << 20


def cap_at(mib):
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(mib * MIB / total)


def make_model(layers):
    return nn.Sequential(*(nn.Linear(2048, 2048, device="cuda") for _ in range(layers)))


def loss_of(model, batch):
    return model(torch.randn(batch, 2048, device="cuda")).square().mean()


def old_gradients():
    """512 MiB of weights, as much in gradients, and 1 GiB of activations."""
    cap_at(1900)
    model = make_model(32)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(3):
        loss = loss_of(model, 4096)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def old_graph():
    cap_at(2200)
    model = make_model(16)
    for _ in range(3):
        loss = loss_of(model, 8192)
        loss.backward(retain_graph=True)


def old_trial():
    cap_at(1800)
    optimizers = []
    for layers in (16, 20):
        model = make_model(layers)
        optimizers.append(torch.optim.Adam(model.parameters(), fused=True))
        for _ in range(6):
            loss_of(model, 64).backward()
            optimizers[-1].step()
            optimizers[-1].zero_grad()


def first_momentum():
    """The optimizer has read some gradients, but cannot drop them yet."""
    cap_at(1450)
    model = make_model(32)
    loss_of(model, 64).backward()
    torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9).step()


globals()[sys.argv[1]]()
