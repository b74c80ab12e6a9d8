"""capture_job.py WORK: trains for two seconds, prints its resident MiB, and waits for its stdin."""

import json
import os
import sys
import time

import torch
from measuring import status_mib
from step_job import resnext, training


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=12, n_embd=256, n_head=4, vocab_size=8192, n_positions=128)
    model = GPT2LMHeadModel(config).cuda()
    tokens = torch.randint(8192, (4, 128), device="cuda")
    return training(model, lambda: model(tokens, labels=tokens).loss)


step = {"gpt2": gpt2, "resnext": resnext}[sys.argv[1]]()
step()
end = time.monotonic() + 2
while time.monotonic() < end:
    step()
    torch.cuda.synchronize()
print(json.dumps({"memory": status_mib(os.getpid(), "VmRSS")}), flush=True)
sys.stdin.read()
