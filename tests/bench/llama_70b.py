"""Trains a Llama of 70 billion parameters under FSDP2. It is meant for a dry run:

/usr/bin/time -v vramtap run --dry --world-size 64 python tests/bench/llama_70b.py
"""

import itertools
import os

import torch
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoModelForCausalLM, LlamaConfig

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
config = LlamaConfig(
    vocab_size=128256,
    hidden_size=8192,
    intermediate_size=28672,
    num_hidden_layers=80,
    num_attention_heads=64,
    num_key_value_heads=8,
    use_cache=False,
)
with torch.device("meta"):
    model = AutoModelForCausalLM.from_config(config)
model.gradient_checkpointing_enable()
for module in [*model.model.layers, model]:
    fully_shard(module, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16))
model.to_empty(device="cuda").train()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for _ in itertools.count():
    tokens = torch.zeros(1, 4096, dtype=torch.long, device="cuda")
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
