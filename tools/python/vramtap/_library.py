"""libvramtap.so, if it was preloaded into this process."""

from __future__ import annotations

import ctypes
import enum
import functools
import os
from typing import NamedTuple

from vramtap._engine_files import Error

HOW_TO_START = (
    "this process is not traced. Start it with `vramtap run python …`; in a notebook, run "
    "`%load_ext vramtap` and restart the kernel; under pytest, give --vramtap."
)
MARK = 8  # as in vramtap.h


class NotTraced(Error):
    """A figure was asked for that only a traced process has."""

    __module__ = "vramtap"

    def __init__(self, message: str = HOW_TO_START) -> None:
        super().__init__(message)


class QuestionFlag(enum.IntFlag):
    """As in interpose/process/questions.cpp."""

    NONE = 0
    ENDS_REGION = 1
    ON_ANY_DEVICE = 2
    MAKES_TRACE_READABLE = 4


class Reply(NamedTuple):
    """The numbers of Reply in proto/ring/layout.h, in its order, and then the trace's path."""

    allocated: int
    peak: int
    at_start: int
    reserved: int
    footprint: int
    failures: int
    lost_events: int
    knows_region: int
    trace: str


@functools.cache
def _library() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None)
    if not hasattr(library, "vramtap_ask"):
        return None
    number, text, size = ctypes.c_uint64, ctypes.c_char_p, ctypes.c_size_t
    library.vramtap_receive.argtypes = [ctypes.c_int, ctypes.c_uint, text, size]
    library.vramtap_begin_region.argtypes = [text]
    library.vramtap_begin_region.restype = number
    library.vramtap_ask.argtypes = [number, ctypes.c_uint, ctypes.c_void_p, size]
    library.vramtap_ask.restype = text
    library.vramtap_read_size.restype = text
    return library


def _loaded() -> ctypes.CDLL:
    if (library := _library()) is None:
        raise NotTraced
    return library


def _encoded(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not {type(name).__name__}")
    return name.replace("\0", "\\0").encode(errors="backslashreplace") or b"unnamed"


def is_traced() -> bool:
    """Whether the library is loaded, so that regions and now() have their figures."""
    return _library() is not None


def mark(name: str) -> None:
    """Names this instant, for the timeline and `--at mark:NAME`. Untraced, it does nothing."""
    encoded = _encoded(name)
    if is_traced():
        _loaded().vramtap_receive(MARK, 0, encoded, 0)


def begin_region(name: str) -> int:
    encoded = _encoded(name)
    return int(_loaded().vramtap_begin_region(encoded)) if is_traced() else 0


def ask(region: int = 0, flags: QuestionFlag = QuestionFlag.NONE) -> Reply:
    numbers = (ctypes.c_uint64 * (len(Reply._fields) - 1))()
    trace = _loaded().vramtap_ask(region, flags, numbers, ctypes.sizeof(numbers))
    if trace is None:
        raise Error("vramtap's collector does not answer. Its message, if any, is on stderr.")
    reply = Reply._make([*numbers, os.fsdecode(trace)])
    if reply.lost_events:
        raise Error("events were lost while the collector was stopped, so no figure is exact.")
    if region and not reply.knows_region:
        raise Error("this region began in another process, or 1024 others were open. End those.")
    return reply


def read_size(text: str) -> int:
    size = ctypes.c_uint64()
    if fault := _loaded().vramtap_read_size(text.encode(), ctypes.byref(size)):
        raise ValueError(f"{text!r} is not a size: {fault.decode()}")
    return size.value
