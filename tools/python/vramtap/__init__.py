"""GPU memory figures from Python. They all come from the engine that the vramtap command uses.

>>> with vramtap.region("forward") as forward:
...     loss = model(batch)
>>> forward.peak, forward.added, forward.retained

Only load() and the card's figures in now() work in a process that is not traced.
"""

from __future__ import annotations

from typing import Any

from vramtap._cards import Holder
from vramtap._engine_files import Error
from vramtap._library import NotTraced, is_traced, mark
from vramtap._live import Now, Region, now, region
from vramtap._reports import (
    Device,
    Figure,
    Finding,
    Frame,
    Module,
    Process,
    Retainer,
    Run,
    Site,
    load,
)

__all__ = [
    "Device",
    "Error",
    "Figure",
    "Finding",
    "Frame",
    "Holder",
    "Module",
    "NotTraced",
    "Now",
    "Process",
    "Region",
    "Retainer",
    "Run",
    "Site",
    "is_traced",
    "load",
    "mark",
    "now",
    "region",
]


def load_ipython_extension(shell: Any) -> None:
    from vramtap import _notebook

    _notebook.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from vramtap import _notebook

    _notebook.unload(shell)
