"""Runs a whole PyTorch on the CPU, and takes simulated GPU memory from inside backward."""

import ctypes
import sys

import torch

# The real runtime cannot use the simulated driver, so it must give up before that is loaded.
assert not torch.cuda.is_available()
cuda = ctypes.CDLL(sys.argv[1])
context = ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0


def allocate(size):
    assert cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)) == 0


def refuse(_):
    raise ValueError("on purpose")


weight = torch.empty_strided((3, 5), (1, 3), dtype=torch.float64).fill_(2).requires_grad_()
product = torch.ones(2, 3, dtype=torch.float64) @ weight  # line: forward
product.grad_fn.register_hook(lambda *_: allocate(1000))
product.sum().backward()
print(
    weight.grad.tolist(),
    weight.stride(),
    torch.empty(2, 3, 4, 5, memory_format=torch.channels_last).stride(),
)

failing = weight * 2
failing.register_hook(refuse)
try:
    failing.sum().backward()
except ValueError as error:
    print(error)
    allocate(2000)
