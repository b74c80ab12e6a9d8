"""Calls hooked functions with every pointer null and every number 0 or 2 MiB; prints statuses."""

import ctypes

from driver import cuda, use_cuda

# In each signature, p is a null pointer or handle, 0 is a zero and n is a size.
SIGNATURES = {
    "cuGetProcAddress": "pp00",
    "cuGetProcAddress_v2": "pp00p",
    "cuDevicePrimaryCtxRetain": "p0",
    "cuCtxCreate_v2": "p00",
    "cuCtxCreate_v3": "pp000",
    "cuCtxCreate_v4": "pp00",
    "cuCtxDestroy_v2": "p",
    "cuMemAlloc_v2": "pn",
    "cuMemAllocPitch_v2": "ppnn0",
    "cuMemAllocManaged": "pn0",
    "cuMemFree_v2": "0",
    "cuMemAllocHost_v2": "pn",
    "cuMemHostAlloc": "pn0",
    "cuMemFreeHost": "p",
    "cuMemHostRegister_v2": "pn0",
    "cuMemHostUnregister": "p",
    "cuIpcCloseMemHandle": "0",
    "cuExternalMemoryGetMappedBuffer": "ppp",
    "cuMemPoolImportPointer": "ppp",
    "cuArrayCreate_v2": "pp",
    "cuArray3DCreate_v2": "pp",
    "cuArrayDestroy": "p",
    "cuMipmappedArrayCreate": "pp0",
    "cuMipmappedArrayDestroy": "p",
    "cuMemCreate": "pnp0",
    "cuMemImportFromShareableHandle": "pp0",
    "cuMemRetainAllocationHandle": "pp",
    "cuMemRelease": "0",
    "cuMemMap": "0n000",
    "cuMemUnmap": "0n",
    "cuMemAllocAsync": "pnp",
    "cuMemAllocFromPoolAsync": "pnpp",
    "cuMemFreeAsync": "0p",
    "cuMemPoolTrimTo": "p0",
    "cuMemPoolDestroy": "p",
    "cuEventSynchronize": "p",
    "cuGraphAddMemAllocNode": "ppp0p",
    "cuStreamEndCapture": "pp",
    "cuGraphUpload": "pp",
    "cuGraphLaunch": "pp",
    "cuGraphExecDestroy": "p",
}

use_cuda()
for name, signature in SIGNATURES.items():
    function = getattr(cuda, name)
    function.argtypes = [ctypes.c_uint64] * len(signature)
    print(name, function(*(2 << 20 if letter == "n" else 0 for letter in signature)))
