"""Asks the resolver for names at many versions, prints its answers and calls what it gives."""

import ctypes
import itertools

from driver import cuda, use_cuda

NAMES = [
    "cuMemAlloc",
    "cuMemFree",
    "cuCtxCreate",
    "cuCtxDestroy",
    "cuCtxSynchronize",
    "cuMemHostRegister",
    "cuMemAllocAsync",
    "cuStreamSynchronize",
    "cuGraphLaunch",
    "cuGraphAddNode",
    "cuMemAlloc_v2",
    "cuNoSuchFunction",
]
VERSIONS = [1000, 2000, 3020, 4000, 7000, 11020, 11040, 12000, 12050, 13000, 13020, 99000]
# With every argument zero, any form can be called as one that takes five words.
ANY_FORM = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 5)

use_cuda()
for name, version, flags in itertools.product(NAMES, VERSIONS, [0, 1, 2]):
    function, found = ctypes.c_void_p(), ctypes.c_int(-1)
    status = cuda.cuGetProcAddress_v2(
        name.encode(), ctypes.byref(function), version, ctypes.c_uint64(flags), ctypes.byref(found)
    )
    answer = ANY_FORM(function.value)(0, 0, 0, 0, 0) if function.value else None
    print(name, version, flags, status, found.value, answer)
