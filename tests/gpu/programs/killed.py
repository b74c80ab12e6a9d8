import json
import os
import signal

import torch


def spike():
    return torch.ones(3 * 2**28, device="cuda")  # line: spike


kept = torch.ones(2**26, device="cuda")  # line: kept
spike()
print(json.dumps({"allocated": torch.cuda.max_memory_allocated()}), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
