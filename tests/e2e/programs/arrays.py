"""Stands in for CuPy, whose memory objects start with a device address. For Python 3.9 on."""

import ctypes

import driver

library = ctypes.PyDLL(None)
HEADER = object.__basicsize__


class Spec(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("size", ctypes.c_int),
        ("item_size", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    ]


no_slots = (ctypes.c_void_p * 2)()
spec = Spec(b"cupy.cuda.memory.BaseMemory", HEADER + 32, 0, 0, ctypes.addressof(no_slots))
library.PyType_FromSpec.restype = ctypes.py_object
Memory = library.PyType_FromSpec(ctypes.byref(spec))


class Array:
    """Its device memory is never freed."""

    __slots__ = ("memory",)

    def __init__(self, kibibytes):
        self.memory = Memory()
        address = ctypes.c_uint64.from_address(id(self.memory) + HEADER)
        address.value = driver.allocate(kibibytes << 10)


def census(takes_all_objects=True):
    if hasattr(library, "vramtap_take_census"):
        library.vramtap_take_census(takes_all_objects)
