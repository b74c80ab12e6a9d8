"""Trains a launch-bound Llama. Each line of stdin is a number of steps to time, or a request."""

import json
import sys
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=8192,
    hidden_size=256,
    intermediate_size=704,
    num_hidden_layers=6,
    num_attention_heads=4,
    use_cache=False,
)
torch.manual_seed(0)
model = LlamaForCausalLM(config).to("cuda", torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(config.vocab_size, (4, 128), device="cuda")


def seconds_of_step():
    start = time.perf_counter()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def use_up_first_stretch():
    """Views that are not dense get a launch each."""
    views = [torch.zeros(2, 2, device="cuda")[:, 0] for _ in range(100)]
    for _ in range(12_000):
        torch._foreach_add_(views, 1)


def count_launches():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds_of_step()
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())


REQUESTS = {"launch": use_up_first_stretch, "count": count_launches}
for word in map(str.strip, sys.stdin):
    reply = REQUESTS[word]() if word in REQUESTS else [seconds_of_step() for _ in range(int(word))]
    print(json.dumps(reply), flush=True)
