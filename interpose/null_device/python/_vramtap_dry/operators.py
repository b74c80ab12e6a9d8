"""Puts a shadow (shadow.py) around each of PyTorch's CUDA kernels."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch

from . import native, steps
from .shadow import Shadow, Signature, tensors_in

Plan = tuple[Any, tuple[Any, ...], dict[str, Any], Any]

# They compute nothing.
UNWRAPPED = ("empty", "set_", "resize_", "is_set_to", "is_pinned", "_resize_output", "_assert")
# Its caller passes a number on the GPU in the guise of a tensor, which Python cannot be given.
UNWRAPPED_OVERLOADS = ("aten::pow.Tensor_Tensor_out",)
# It has no kernel for CUDA alone, but one for all devices.
COPY = "aten::copy_"
COALESCE = "aten::_coalesce"

_CUDA = torch._C.DispatchKey.CUDA
_BELOW_SELECTION = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
_libraries: list[Any] = []  # a registration ends with its library


def _unchanged(result: Any) -> Any:
    return result


class _Operator:
    def __init__(self, operator: Any, kernel: Any) -> None:
        self.operator = operator
        self.kernel = kernel
        self.signature: Signature | None = None
        self.tensor_places: list[int] = []

    def _describe(self) -> Signature:
        arguments = self.operator._schema.arguments
        self.tensor_places = [n for n, one in enumerate(arguments) if str(one.type) == "Tensor"]
        self.signature = Signature(self.operator)
        return self.signature

    def prepare(self, keys: Any, /, *arguments: Any, **keywords: Any) -> Plan:
        signature = self.signature or self._describe()
        with torch._C.DisableTorchFunction():
            for_kernel, for_shadow = list(arguments), list(arguments)
            # The 2 of `x * 2` is a tensor inside PyTorch, and Python gets it as a number.
            for place in self.tensor_places:
                number = arguments[place] if place < len(arguments) else None
                if isinstance(number, (int, float, complex)):
                    other = next(iter(tensors_in(arguments)), number)
                    exact = torch.float64 if isinstance(number, float) else None
                    for_shadow[place] = torch.tensor(number, dtype=exact, device="cpu")
                    for_kernel[place] = for_shadow[place].to(torch.result_type(other, number))
            if self.kernel is None:
                kernel, keys = self.operator._handle.redispatch_boxed, keys & _BELOW_SELECTION
            else:
                kernel = self.kernel.call_boxed
            finish = _unchanged
            if self.kernel is not None or keys.highestPriorityTypeId() == _CUDA:
                finish = _watch(signature, dict(zip(signature.names, for_shadow), **keywords))
            elif signature.name == "_coalesce" and arguments[0].is_cuda:
                finish = _watch(signature, {"self": arguments[0]})
        return kernel, (keys, *for_kernel), keywords, finish


def _writes_zeros(name: str, arguments: dict[str, Any]) -> bool:
    value = arguments.get("value")
    return name == "zero_" or (name == "fill_" and isinstance(value, (int, float)) and value == 0)


def _clear(tensor: Any, result: Any) -> Any:
    with torch._C.DisableTorchFunction():
        native.clear(tensor.data_ptr(), tensor.nbytes)
    return result


def _watch(signature: Signature, arguments: dict[str, Any]) -> Any:
    name = signature.name
    first: Any = arguments.get("self")
    if name == "_local_scalar_dense" or (name == "copy_" and not first.is_cuda):
        steps.on_read()
        return _unchanged
    if _writes_zeros(name, arguments) and first.is_contiguous():  # often large, and often repeated
        return functools.partial(_clear, first)
    if name == "_coalesce":  # it merges the entries of a sparse tensor that have the same index
        native.dictate(first._nnz(), native.MADE_UP)
        return _unchanged
    if name == "record_stream":
        start = first.data_ptr() - first.storage_offset() * first.itemsize
        stream = arguments["s"]
        stream = torch.cuda.Stream(
            stream_id=stream.stream_id,
            device_index=stream.device_index,
            device_type=stream.device_type,
        )
        native.share(start, stream.cuda_stream)
        return _unchanged
    if name.startswith("cudnn_convolution") and torch.backends.cudnn.benchmark:
        native.unmodelled(b"cudnn.benchmark")
    return Shadow(signature, arguments)


def _wrap(library: Any, operator: Any, full_name: str) -> None:
    # From 2.9 a kernel can be taken out and wrapped. Before, the wrapper has to go one level up,
    # where it also sees the calls for other devices.
    if hasattr(torch.library, "get_kernel"):
        key = "SparseCUDA" if full_name == COALESCE else "CUDA"
        kernel = torch.library.get_kernel(operator, key)
    elif torch._C._dispatch_has_kernel_for_dispatch_key(full_name, "BackendSelect"):
        return
    else:
        key, kernel = "BackendSelect", None
    set_compiler = torch._C._dynamo.eval_frame.set_eval_frame
    wrapper = native.wrap((_Operator(operator, kernel).prepare, set_compiler, None))
    library.m.impl(full_name, key, wrapper, True)


def install() -> None:
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of replacing a kernel
        for full_name in [
            *torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"),
            COPY,
            COALESCE,
        ]:
            space, _, name = full_name.partition("::")
            name, _, overload = name.partition(".")
            if space != "aten" or name.startswith(UNWRAPPED) or full_name in UNWRAPPED_OVERLOADS:
                continue
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            if not operator.is_view:
                _wrap(library, operator, full_name)
