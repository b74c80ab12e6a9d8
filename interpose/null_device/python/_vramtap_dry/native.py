"""The null device's own functions. dry/python.cpp says what each does."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p, py_object
from typing import Any

# The qualities of values, worst first.
MADE_UP, PLAUSIBLE, EXACT = range(3)


class Usage(ctypes.Structure):
    _fields_ = [
        ("allocations", c_uint64),
        ("allocated", c_uint64),
        ("allocated_peak", c_uint64),
        ("reserved_peak", c_uint64),
        ("step_peak", c_uint64),
    ]


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((f"vramtap_dry_{name}", ctypes.PyDLL(None)))


wrap = _function("wrap", py_object, py_object)
quality = _function("quality", c_int, c_void_p, c_size_t)
lend = _function("lend", c_void_p, c_void_p, c_size_t)
write = _function("write", None, c_void_p, c_void_p, c_size_t, c_int)
clear = _function("clear", None, c_void_p, c_size_t)
doubt = _function("doubt", None, c_void_p, c_size_t)
dictate = _function("dictate", None, c_int64, c_int)
share = _function("share", None, c_void_p, c_void_p)
read_usage = _function("usage", None, ctypes.POINTER(Usage))
unmodelled = _function("unmodelled", None, c_char_p)
stopped = _function("stopped", None, c_uint64, c_bool, c_char_p)
take_census = ctypes.PYFUNCTYPE(None, c_int)(("vramtap_take_census", ctypes.PyDLL(None)))
next_group = _function("next_group", None, c_int, c_bool)
