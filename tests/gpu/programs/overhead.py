"""Makes CUDA take memory for itself in three ways, and prints by how much NVML says each did."""

import json
import os
import time

import cupy
import pynvml

SOURCE = """
extern "C" __global__ void deep(int* out, int index) {
  volatile int local[2048];
  for (int at = 0; at < 2048; ++at) local[at] = at;
  *out = local[index];
}
extern "C" __global__ void plain(int* out) { *out = 1; }
"""
pynvml.nvmlInit()
card = pynvml.nvmlDeviceGetHandleByIndex(0)
rises = {}


def footprint():
    cupy.cuda.Device().synchronize()
    time.sleep(0.3)  # the collector samples too
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
    return next(one.usedGpuMemory for one in processes if one.pid == os.getpid())


out = cupy.zeros(1, dtype=int)
module = cupy.RawModule(code=SOURCE)
deep, plain = module.get_function("deep"), module.get_function("plain")
plain((1,), (1,), (out,))

before = footprint()
table = '__device__ char table[300 << 20]; extern "C" __global__ void f() { table[0] = 1; }'
function = cupy.RawModule(code=table).get_function("f")  # line: code_load
rises["code_load"] = footprint() - before

before = footprint()
with cupy.cuda.Stream() as stream:
    stream.begin_capture()
    for _ in range(50_000):
        plain((1,), (1,), (out,))
    graph = stream.end_capture()  # line: graph
rises["graph"] = footprint() - before

before = footprint()
deep((1,), (1,), (out, 5))  # line: first_launch
rises["first_launch"] = footprint() - before

cupy.cuda.runtime.deviceSetLimit(cupy.cuda.runtime.cudaLimitStackSize, 1024)
print(json.dumps({"rises": rises, "left_of_stacks": footprint() - before}))
