"""The values that stand in for results which were not computed.

They are chosen so that a job takes its usual path. Zeros would send every token to one expert, and
may end generate() at once. Ones would make GradScaler skip its step.
"""

from __future__ import annotations

from typing import Any

import torch

from . import native, tensors
from .tensors import Tensor

# Operators whose last result is indices into their first argument.
CHOOSERS = frozenset({"topk", "sort", "argmax", "argmin", "max", "min", "multinomial"})
# Their result is true, or not zero, for usual data. A check for NaNs uses `any`, and gets False.
AFFIRMERS = frozenset({"all", "sum", "count_nonzero"})
# The size of their result depends on values, and is at most that of their first argument.
COUNTERS = frozenset(
    {"nonzero", "_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"}
)
# Here it has no bound, unless this argument gives it.
SIZE_ARGUMENTS = {"repeat_interleave": "output_size", "bincount": "minlength"}


def spread_choices(name: str, source: Tensor, dimension: Any, indices: Tensor) -> None:
    """Makes the rows of `source` choose its entries in turn."""
    if dimension is None and name not in ("topk", "sort", "multinomial"):
        choices, dimension = source.numel(), -1
    else:
        dimension = -1 if dimension is None else dimension
        choices = source.shape[dimension] if source.dim() else 1
    # A vocabulary has its special tokens at either end.
    turns = torch.arange(indices.numel(), device="cpu").add_(0 if name == "sort" else choices // 2)
    turns = turns.remainder_(max(choices, 1))
    if indices.dim() == source.dim() != 0:
        turns = turns.view(indices.movedim(dimension, -1).shape).movedim(-1, dimension)
    tensors.store(indices, turns.reshape(indices.shape), native.PLAUSIBLE)


def make_up(name: str, result: Tensor) -> None:
    """A fresh tensor reads as zeros, which is right for a flag or a status. A loss gets 1."""
    if result.nbytes <= tensors.TINY_BYTES and (name in AFFIRMERS or tensors.is_float(result)):
        tensors.store(result, torch.ones((), device="cpu"), native.MADE_UP)


def dictate_count(name: str, source: Tensor, dimension: Any) -> None:
    """For an operator whose result has a size that depends on the values of `source`."""
    quality = tensors.quality_of(source) if tensors.can_have_values(source) else native.MADE_UP
    if quality == native.MADE_UP:
        count = source.numel() if dimension is None else source.shape[dimension]
    elif name == "nonzero":
        count = int(tensors.view_of(source).count_nonzero())
    else:
        unique = torch.unique_consecutive if "consecutive" in name else torch.unique
        count = unique(tensors.view_of(source), dim=dimension).shape[dimension or 0]
    native.dictate(count, quality)


def note_unbounded_size(name: str, arguments: dict[str, Any]) -> None:
    """For an operator with made-up inputs, whose result could be of any size."""
    if name in SIZE_ARGUMENTS and not arguments.get(SIZE_ARGUMENTS[name]):
        native.unmodelled(f"the size of what {name} gives".encode())
