"""Random requests under several settings. It prints a snapshot and the peaks of each."""

import json
import pickle
import random

import torch

SETTINGS = [
    "max_split_size_mb:100000",
    "max_split_size_mb:24",
    "roundup_power2_divisions:4",
    "roundup_power2_divisions:[4:2,16:8,>:1]",
    "expandable_segments:True",
]

torch.cuda.init()
streams = [torch.cuda.current_stream(), torch.cuda.Stream()]
results = {}
for seed, settings in enumerate(SETTINGS):
    choices = random.Random(seed)
    torch.cuda.memory._set_allocator_settings(settings)
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.memory._record_memory_history(stacks="python")
    tensors = []
    for _ in range(1500):
        chance = choices.random()
        if chance < 0.52 or not tensors:
            with torch.cuda.stream(choices.choice(streams)):
                size = int(2 ** choices.uniform(6, 26))
                tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        elif chance < 0.57:
            choices.choice(tensors).record_stream(choices.choice(streams))
        elif chance < 0.58:
            torch.cuda.empty_cache()
        else:
            del tensors[choices.randrange(len(tensors))]
    peaks = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
    results[settings] = pickle.dumps(torch.cuda.memory._snapshot()).hex(), peaks
    torch.cuda.memory._record_memory_history(None)
    tensors.clear()
    torch.cuda.empty_cache()
print(json.dumps(results))
