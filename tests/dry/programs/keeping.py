"""Keeps tensors in each of PyTorch's ways. A block's size in MiB is the number of its case."""

import ctypes
import os

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def block(mebibytes, **options):
    return torch.empty(mebibytes << 18, device="cuda", **options)


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        ctx.save_for_backward(block(11))
        ctx.mask = block(12)
        return value.clone()


class Wrapper(torch.Tensor):
    pass


class AttentionLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = nn.Parameter(block(31))
        self.k = nn.Linear(32 << 18, 1, bias=False, device="cuda")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Module()])
        self.layers[0].frozen = nn.Parameter(block(13), requires_grad=False)
        self.register_buffer("table", block(14))
        self.register_buffer("k_cache", block(15))
        self.layers[0].frozen.main_grad = block(16)


def hooked(value, captured):
    result = value * 2
    result.register_hook(lambda grad: captured.sum())
    return result + 1


weight = torch.ones((), device="cuda", requires_grad=True)
whole = block(17)
slices = [block(18)[:1024]]
halves = block(19).chunk(2)
total = (block(20) * weight).sum()
custom = Custom.apply(weight)
net = Net()
trained = block(21).requires_grad_()
trained.grad = block(21)
optimizer = torch.optim.Adagrad([trained])
storage = block(22).untyped_storage()
checkpointed = checkpoint(lambda one: (one * weight).sum(), block(23), use_reentrant=False)
with_hook = hooked(weight, block(24))
with torch.autograd.graph.saved_tensors_hooks(lambda one: [block(26)], lambda packed: packed[0]):
    packed = weight.sin()
subclass = block(1).as_subclass(Wrapper)
subclass.extra = block(27)
node = (block(28) * weight).sum().grad_fn
sparse = torch.sparse_coo_tensor(
    torch.zeros(1, 1, dtype=torch.long, device="cuda"), block(29)[None], (4, 29 << 18)
)
in_place = torch.zeros(2, device="cuda")
in_place += weight
in_place[:1].mul_(block(30)[:1])
attention = AttentionLayer()
for batch in block(33).chunk(64):  # noqa: B007
    ctypes.CDLL(None).vramtap_take_census(1)
    os._exit(0)
