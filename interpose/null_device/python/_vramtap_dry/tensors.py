"""Moves the values of small tensors between the null device and the CPU."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from . import native

Tensor = Any

# Values that nothing has computed are made up only for a tensor of this size.
TINY_BYTES = 4096
# Indices, masks and counts steer a job, so they are followed further than floats.
MOST_INTEGER_BYTES = 64 << 20
MOST_FLOAT_BYTES = 1 << 20


def on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cuda and value.layout is torch.strided


def is_float(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def can_have_values(tensor: Tensor) -> bool:
    if tensor.is_conj() or tensor.is_neg():  # its memory does not hold its values
        return False
    return bool(tensor.nbytes <= (MOST_FLOAT_BYTES if is_float(tensor) else MOST_INTEGER_BYTES))


def span_of(tensor: Tensor) -> int:
    """The bytes from its first item to the end of its last."""
    if tensor.is_contiguous() or tensor.numel() == 0:
        return int(tensor.nbytes)
    strides = tensor.stride()
    last = sum((size - 1) * strides[index] for index, size in enumerate(tensor.shape))
    return int((last + 1) * tensor.itemsize)


# Here and below, untyped_storage() must not be called: its Python object would raise the storage's
# use count for good, and autograd would then stop adding gradients in place.
def quality_of(tensor: Tensor) -> int:
    return int(native.quality(tensor.data_ptr(), span_of(tensor)))


def view_of(tensor: Tensor) -> Tensor:
    """Its values, on the CPU. They must not be changed, nor kept after the operator."""
    span = span_of(tensor)
    if span == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    lent = (ctypes.c_char * span).from_address(native.lend(tensor.data_ptr(), span))
    if span <= TINY_BYTES:  # in case an operator writes to it, although its schema does not say so
        lent = type(lent).from_buffer_copy(lent)
    return torch.frombuffer(lent, dtype=tensor.dtype).as_strided(tensor.shape, tensor.stride())


def store(tensor: Tensor, values: Tensor, quality: int) -> None:
    span = span_of(tensor)
    if span == 0:
        return
    if span > MOST_INTEGER_BYTES:
        native.doubt(tensor.data_ptr(), span)
        return
    whole = torch.empty(span // tensor.itemsize, dtype=tensor.dtype, device="cpu")
    if span > tensor.nbytes:  # the gaps keep what they have
        quality = min(quality, quality_of(tensor))
        ctypes.memmove(whole.data_ptr(), native.lend(tensor.data_ptr(), span), span)
    whole.as_strided(tensor.shape, tensor.stride()).copy_(values)
    native.write(tensor.data_ptr(), whole.data_ptr(), span, quality)


def doubt(tensor: Tensor) -> None:
    native.doubt(tensor.data_ptr(), span_of(tensor))
