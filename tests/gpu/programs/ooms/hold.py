"""An orphan that holds all of the card but the given bytes. Prints its pid; ends with its stdin."""

import os
import sys

if os.fork():
    sys.exit()

import torch

free, _ = torch.cuda.mem_get_info()
held = torch.empty(free - int(sys.argv[1]), dtype=torch.uint8, device="cuda")
print(os.getpid(), flush=True)
sys.stdin.read()
