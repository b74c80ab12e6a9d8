"""Has a heap like a training job's, and prints how long each census takes, as JSON."""

import ctypes
import gc
import json
import statistics
import sys
import time

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer  # noqa: F401 (for its heap)

config = LlamaConfig(
    vocab_size=1000,
    hidden_size=256,
    intermediate_size=512,
    num_hidden_layers=32,
    num_attention_heads=4,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config)
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.zeros(2, 64, dtype=torch.long, device="cuda")
model(tokens, labels=tokens).loss.backward()
optimizer.step()
loss = model(tokens, labels=tokens).loss


class Record:
    def __init__(self, number):
        self.name, self.tags, self.fields = str(number), [number], {"parts": [number + 0.5]}


gc.collect()
wanted = int(sys.argv[1]) * len(gc.get_objects())
gc.disable()
records = [Record(number) for number in range((wanted - len(gc.get_objects())) // 4)]
take_census = ctypes.PyDLL(None).vramtap_take_census


def seconds(takes_all):
    time.sleep(0.2)  # for the collector to finish with the one before
    start = time.perf_counter()
    take_census(takes_all)
    return time.perf_counter() - start


figures = {"objects": len(gc.get_objects())}
for name, takes_all in (("all objects", 1), ("the user's", 0)):
    times = [seconds(takes_all) for _ in range(9)]
    figures[name] = {"median": statistics.median(times), "longest": max(times)}
print(json.dumps(figures))
