"""Gives values to one call of an operator.

The CUDA kernel is always called, for what it allocates. If the tensors are small, the operator is
then run again on the CPU. Otherwise its results are guessed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from . import guesses, native, tensors
from .tensors import Tensor

# They write their first argument without reading it.
FILLERS = frozenset({"copy_", "fill_", "zero_", "random_", "uniform_", "normal_", "bernoulli_"})

# The job's own generator must give what it would in a real run, or its batches would differ.
_generator = torch.Generator().manual_seed(0)


def tensors_in(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def _convert(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_convert(item, change) for item in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return change(value) if tensors.on_device(value) else value


def _blank(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


class Signature:
    """What an operator does with each of its arguments."""

    def __init__(self, operator: Any) -> None:
        schema = operator._schema
        self.operator = operator
        self.name = schema.name.partition("::")[2]
        self.names = [argument.name for argument in schema.arguments]
        written = [one for one in schema.arguments if one.alias_info and one.alias_info.is_write]
        self.written = [one.name for one in written]
        # Batch normalisation changes these, and not all of its schemas say so.
        hidden = {"running_mean", "running_var"}.intersection(self.names).difference(self.written)
        self.written += sorted(hidden) if "backward" not in self.name else []
        self.overwritten = [one.name for one in written if one.kwarg_only]
        if self.name in FILLERS:
            self.overwritten = self.written
        self.is_repeatable = (
            "generator" in self.names or torch.Tag.nondeterministic_seeded not in operator.tags
        )


class Shadow:
    """Made just before the kernel runs, and called with its result."""

    def __init__(self, signature: Signature, arguments: dict[str, Any]) -> None:
        self.signature = signature
        self.arguments = arguments
        self.quality = native.EXACT
        self.inputs = self._read_inputs() if signature.is_repeatable else None
        if signature.name in guesses.COUNTERS:
            guesses.dictate_count(signature.name, arguments["self"], arguments.get("dim"))
        elif self.inputs is None or self.quality == native.MADE_UP:
            guesses.note_unbounded_size(signature.name, arguments)

    def _read_inputs(self) -> dict[str, Any] | None:
        """The arguments that the kernel reads, on the CPU. None if they are too large."""
        overwritten = self.signature.overwritten
        read = {name: one for name, one in self.arguments.items() if name not in overwritten}
        found = tensors_in(read.values())
        if not all(one.layout is torch.strided and tensors.can_have_values(one) for one in found):
            return None
        for tensor in found:
            if tensor.is_cuda:
                quality = tensors.quality_of(tensor)
                if quality == native.MADE_UP and tensors.span_of(tensor) > tensors.TINY_BYTES:
                    return None
                self.quality = min(self.quality, quality)
        return {name: _convert(one, tensors.view_of) for name, one in read.items()}

    def __call__(self, result: Any) -> Any:
        with torch._C.DisableTorchFunction():
            written = tensors_in(self.arguments.get(name) for name in self.signature.written)
            returned = tensors_in([result])
            if self.signature.name in guesses.CHOOSERS and (
                self.inputs is None or self.quality == native.MADE_UP
            ):
                self._guess(written, returned)
                self._choose(returned[-1])
            elif not self._repeat(written, returned):
                self._guess(written, returned)
        return result

    def _is_worth_computing(self, tensor: Tensor) -> bool:
        if tensors.is_float(tensor) and self.signature.name != "copy_":
            return bool(tensor.nbytes <= tensors.TINY_BYTES)
        return tensors.can_have_values(tensor)

    def _repeat(self, written: list[Tensor], returned: list[Tensor]) -> bool:
        signature = self.signature
        results = [one for one in written + returned if tensors.on_device(one)]
        if self.inputs is None or not all(map(self._is_worth_computing, results)):
            return False
        if not results or not all(one.is_cuda for one in written):
            return True
        on_cpu = dict(self.inputs)
        for name in signature.written:
            if name in signature.overwritten:
                on_cpu[name] = _convert(self.arguments.get(name), _blank)
            elif on_cpu.get(name) is not None:
                copies = [one.clone() for one in tensors_in([on_cpu[name]])]
                on_cpu[name] = copies if isinstance(on_cpu[name], list) else copies[0]
        if "generator" in signature.names:
            on_cpu["generator"] = _generator
        # The CPU lacks some operators, and refuses some made-up values.
        with contextlib.suppress(Exception):
            computed = tensors_in([signature.operator._op(**on_cpu)])
            computed = tensors_in(on_cpu.get(name) for name in signature.written) + computed
            for index, tensor in enumerate(written + returned):
                is_repeated = index >= len(written) and any(tensor is one for one in written)
                if tensors.on_device(tensor) and not is_repeated:
                    self._keep(tensor, computed[index])
            return True
        return False

    def _keep(self, tensor: Tensor, values: Tensor) -> None:
        if self.quality == native.MADE_UP and values.is_floating_point():
            values = values.nan_to_num(1.0, 1.0, -1.0)  # or the job would think it has diverged
        tensors.store(tensor, values, self.quality)

    def _guess(self, written: list[Tensor], returned: list[Tensor]) -> None:
        for tensor in written:
            if tensors.on_device(tensor):
                tensors.doubt(tensor)
        for tensor in returned:
            if tensors.on_device(tensor) and not any(tensor is one for one in written):
                tensors.doubt(tensor)
                guesses.make_up(self.signature.name, tensor)

    def _choose(self, indices: Tensor) -> None:
        has_indices = self.signature.name not in ("max", "min") or "dim" in self.signature.names
        if has_indices and tensors.can_have_values(indices):
            source, dimension = self.arguments["self"], self.arguments.get("dim")
            guesses.spread_choices(self.signature.name, source, dimension, indices)
