"""modules.py eager|fsdp2|compiled [LAYER]: trains a Llama, with that layer widened.

It prints what MemTracker says each module's forward added in activations, and then marks the end
of each of those forwards in a step of its own.
"""

import ctypes
import json
import sys

import torch
from torch.distributed._tools.fsdp2_mem_tracker import FSDPMemTracker
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM, LlamaConfig

mode = sys.argv[1]
config = LlamaConfig(
    vocab_size=2000,
    hidden_size=512,
    intermediate_size=1024,
    num_hidden_layers=6,
    num_attention_heads=8,
    use_cache=False,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config)
    for index in map(int, sys.argv[2:]):
        config.intermediate_size = 1536
        model.model.layers[index].mlp = type(model.model.layers[index].mlp)(config)
if mode == "fsdp2":
    torch.distributed.init_process_group("nccl")
    for module in [*model.model.layers, model]:
        fully_shard(module)
if mode == "compiled":
    for layer in model.model.layers:
        layer.compile(backend="aot_eager")
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.zeros(8, 512, dtype=torch.long, device="cuda")


def step():
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def added_by(snapshots):
    """The activations after a module's forward, less those before it."""
    levels = {state.value: taken[-1][tokens.device] for state, taken in snapshots.items()}
    before, after = (
        next(size for kind, size in levels[state].items() if kind == "Activation")
        for state in (
            ("Before Pre-Forward", "After Post-Forward")
            if "Before Pre-Forward" in levels
            else ("Pre-Forward", "Post-Forward")
        )
    )
    return after - before


def mark(name):
    ctypes.CDLL(None).vramtap_receive(8, 0, name.encode(), 0)


step()
step()
if mode != "compiled":
    tracker = FSDPMemTracker(model, optimizer) if mode == "fsdp2" else MemTracker()
    if mode == "eager":
        tracker.track_external(model, optimizer)
    with tracker:
        step()
    named = {
        f"model.{name}": module
        for name, module in model.named_modules()
        if name.count(".") == 2 or name.endswith(("mlp", "self_attn", "lm_head"))
    }
    tracked = tracker.memory_tracking
    named = {name: module for name, module in named.items() if module in tracked}
    print(json.dumps({name: added_by(tracked[one].snapshots) for name, one in named.items()}))
    for name, module in named.items():
        module.register_forward_hook(lambda *_, name=name: mark(name))
    step()
