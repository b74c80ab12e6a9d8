"""Reduces in a one-rank NCCL group, and prints what NVML says of this process before and after."""

import json
import os
import time

import pynvml
import torch
import torch.distributed as dist


def footprint():
    torch.cuda.synchronize()
    time.sleep(0.5)
    device = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(device)
    return next((one.usedGpuMemory for one in processes if one.pid == os.getpid()), None)


pynvml.nvmlInit()
matrix = torch.ones(8192, 8192, device="cuda")
product = matrix @ matrix
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(product)
scratch = torch.ones(2**28, device="cuda")
peak = footprint()
del scratch
torch.cuda.empty_cache()
print(json.dumps({"peak": peak, "current": footprint()}), flush=True)
os._exit(0)  # with the group and the tensors still there
