"""Trains a launch-bound Llama. For each number on stdin, prints the seconds of that many steps."""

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


for line in sys.stdin:
    print(json.dumps([seconds_of_step() for _ in range(int(line))]), flush=True)
