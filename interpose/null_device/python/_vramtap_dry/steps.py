"""Ends a dry run once its memory is steady, or after the steps that were asked for.

A step is a call of an optimizer. In a job that has none, it is a turn of a loop that reads a result
from the device.
"""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
import weakref
from collections import defaultdict
from collections.abc import Hashable
from types import FrameType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from . import native
from .messages import end_job

# With the warm-up, this is enough for `check --no-growth` to judge.
STEADY_STEPS = 8
# If steps differ in size, a larger one may always be to come.
STEADY_VARYING_STEPS = 32
# Inputs differ more in inference, and another optimizer may be called only now and then.
STEADY_TURNS = 100
# A step that keeps a few scalars, such as its loss, is still steady.
NEGLIGIBLE_BYTES = 4096
SIGNS_OF_TRAINING = re.compile(
    r"\boptim(\b|i[sz]er)|_optimi[sz]er|trainer|\.fit\(|\.backward\(", re.IGNORECASE
)

_asked = os.environ.get("VRAMTAP_DRY_STEPS", "")


class _Loop:
    def __init__(self) -> None:
        self.steps = 0
        self.allocations = 0
        self.highs = [0, 0, 0]
        self.steady_peaks: list[int] = []  # of each step since memory last rose

    def step(self, unit: bytes, enough: int) -> None:
        usage = native.Usage()
        native.read_usage(usage)
        if usage.allocations == self.allocations:
            return
        self.allocations = usage.allocations
        levels = (usage.allocated, usage.allocated_peak, usage.reserved_peak)
        rise = max(levels[index] - high for index, high in enumerate(self.highs))
        self.highs = list(map(max, levels, self.highs))
        self.steps += 1
        if _asked:
            if self.steps >= int(_asked):
                self.stop(False, unit)
            return
        peaks = self.steady_peaks = [*self.steady_peaks, usage.step_peak]
        if rise > NEGLIGIBLE_BYTES:
            peaks.clear()
        varies = bool(peaks) and min(peaks) < 0.99 * max(peaks)
        if len(peaks) >= (max(enough, STEADY_VARYING_STEPS) if varies else enough):
            if varies:
                native.unmodelled(b"a larger batch after the stop, since the batches vary")
            self.stop(True, unit)

    def stop(self, is_steady: bool, unit: bytes) -> None:
        native.stopped(self.steps, is_steady, unit)
        native.take_census(1)  # no exit handler will run
        end_job(0)


_loops: defaultdict[Hashable, _Loop] = defaultdict(_Loop)
_waiting_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()  # made, and not yet called
_trains = False


def _follow_optimizers() -> None:
    initialise = torch.optim.Optimizer.__init__

    @functools.wraps(initialise)
    def initialise_and_tell(optimizer: Any, *arguments: Any, **keywords: Any) -> None:
        global _trains
        initialise(optimizer, *arguments, **keywords)
        _trains = True
        _waiting_optimizers.add(optimizer)
        for loop in _loops.values():  # a new phase begins
            loop.steady_peaks.clear()

    def after_step(optimizer: Any, arguments: Any, keywords: Any) -> None:
        if not torch.compiler.is_compiling():
            _waiting_optimizers.discard(optimizer)
            enough = STEADY_TURNS if _waiting_optimizers else STEADY_STEPS
            _loops[id(optimizer)].step(b"optimizer steps", enough)

    torch.optim.Optimizer.__init__ = initialise_and_tell
    register_optimizer_step_post_hook(after_step)


@functools.cache
def _means_to_train(file: str) -> bool:
    """A script may compute features or evaluate first, and make its optimizer only afterwards."""
    is_users = "-packages/" not in file and "/_vramtap_dry/" not in file
    return is_users and any(map(SIGNS_OF_TRAINING.search, linecache.getlines(file)))


def on_read() -> None:
    """The job is about to read from the device."""
    if _trains or _asked == "all":
        return
    lines = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if _means_to_train(frame.f_code.co_filename):
            return
        lines.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    _loops[hash(tuple(lines))].step(b"turns of a loop, with no training", STEADY_TURNS)


def install() -> None:
    if _asked != "all":
        _follow_optimizers()
