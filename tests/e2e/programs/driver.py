"""The driver through ctypes, which releases the GIL for each call. Runs on Python 3.9 and later."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
cuda.cuMemAlloc_v2.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
cuda.cuMemFree_v2.argtypes = [ctypes.c_uint64]


def use_cuda(device=0):
    """Makes the device's context current on this thread."""
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert cuda.cuCtxSetCurrent(context) == 0


def allocate(size):
    address = ctypes.c_uint64()
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0
    return address.value


def free(address):
    assert cuda.cuMemFree_v2(address) == 0


def kernel(handle, sizes, name="kernel", is_library_kernel=False):
    """Describes a kernel to the simulated driver. Returns a function that launches it."""
    given = (ctypes.c_size_t * len(sizes))(*sizes)
    count = ctypes.c_size_t(len(sizes))
    cuda.cuSimDescribeKernel(
        ctypes.c_void_p(handle), name.encode(), given, count, is_library_kernel
    )

    def launch(*arguments):
        """Each is an integer of eight bytes, or a ctypes object."""
        values = [ctypes.c_uint64(one) if isinstance(one, int) else one for one in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        assert cuda.cuLaunchKernelEx(None, ctypes.c_void_p(handle), pointers, None) == 0

    return launch
