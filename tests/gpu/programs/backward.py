"""Has its peak in backward. On the way, one backward raises an exception."""

import torch


class Refuses(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        raise ValueError("on purpose")


def learn(weight):
    loss = (torch.ones(4, 8192, device="cuda") @ weight).sum()
    loss.backward()  # line: backward


# On the CPU, backward runs on this thread, so a node left over from it would label what follows.
try:
    Refuses.apply(torch.ones(1, requires_grad=True)).backward()
except ValueError:
    weight = torch.ones(8192, 8192, device="cuda", requires_grad=True)  # line: weight
learn(weight)  # line: learn
