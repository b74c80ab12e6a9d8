"""Trains a model for three steps in a plain loop, with any remedies: remedied.py MODEL [REMEDY…]

The remedies are named as `vramtap fit --with` names them. Two words are the lack of one: `eager`
turns the fused attention off, and `wasteful` keeps the gradients through the next forward pass.
`batch=N` sets the size of the batch.
"""

import os
import sys

if "expandable-segments" in sys.argv:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
import transformers
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

name, *words = sys.argv[1:]
remedies = dict((*word.split("="), 1)[:2] for word in words)
parts, ranks = int(remedies.get("accumulate", 1)), int(remedies.get("shard", 1))
is_eager = "eager" in remedies and "efficient-attention" not in remedies
is_wasteful = "wasteful" in remedies and "free-dead" not in remedies
dtype = torch.bfloat16 if "bf16-weights" in remedies else torch.float32


def hugging_face(task, family, **settings):
    config = transformers.AutoConfig.for_model(family, **settings)
    maker = getattr(transformers, f"AutoModelFor{task}")
    return maker.from_config(config, attn_implementation="eager" if is_eager else "sdpa")


def decoder(family, **settings):
    sizes = {"hidden_size": 1024, "num_attention_heads": 16, "use_cache": False}
    return hugging_face("CausalLM", family, **sizes | settings)


def torchvision_model(family):
    import torchvision

    with torch.device("cpu"):
        return torchvision.models.get_model(family)


# Each has its maker, the shape of its batch, and the lists of its layers.
MODELS = {
    "llama": (
        lambda: decoder(
            "llama", num_hidden_layers=12, intermediate_size=2816, num_key_value_heads=4
        ),
        (8, 1024),
        ["model.layers"],
    ),
    "bert": (lambda: hugging_face("MaskedLM", "bert"), (32, 512), ["bert.encoder.layer"]),
    "vit": (
        lambda: hugging_face("ImageClassification", "vit", num_labels=1000),
        (64, 3, 224, 224),
        ["vit.layers"],
    ),
    "resnet": (
        lambda: torchvision_model("resnet50"),
        (128, 3, 224, 224),
        ["layer1", "layer2", "layer3", "layer4"],
    ),
    "mixtral": (
        lambda: decoder("mixtral", num_hidden_layers=6, intermediate_size=2048),
        (8, 768),
        ["model.layers"],
    ),
    "gpt2": (lambda: decoder("gpt2", num_hidden_layers=24), (8, 640), ["transformer.h"]),
    "distilbert": (
        lambda: hugging_face("MaskedLM", "distilbert"),
        (48, 384),
        ["distilbert.transformer.layer"],
    ),
    "regnet": (
        lambda: torchvision_model("regnet_y_8gf"),
        (64, 3, 224, 224),
        [f"trunk_output.block{number}" for number in range(1, 5)],
    ),
    "qwen3": (
        lambda: decoder(
            "qwen3", num_hidden_layers=14, intermediate_size=3072, num_key_value_heads=8
        ),
        (4, 1280),
        ["model.layers"],
    ),
    "neox": (
        lambda: decoder("gpt_neox", num_hidden_layers=16, intermediate_size=4096),
        (8, 896),
        ["gpt_neox.layers"],
    ),
    "roberta": (lambda: hugging_face("MaskedLM", "roberta"), (24, 448), ["roberta.encoder.layer"]),
    "dinov2": (
        lambda: hugging_face("ImageClassification", "dinov2", num_labels=100),
        (48, 3, 224, 224),
        ["dinov2.encoder.layer"],
    ),
    "convnext": (
        lambda: torchvision_model("convnext_small"),
        (64, 3, 224, 224),
        [f"features.{number}" for number in (1, 3, 5, 7)],
    ),
    "efficientnet": (
        lambda: torchvision_model("efficientnet_b2"),
        (64, 3, 256, 256),
        [f"features.{number}" for number in range(1, 8)],
    ),
    "mobilenet": (
        lambda: torchvision_model("mobilenet_v3_large"),
        (192, 3, 224, 224),
        ["features"],
    ),
    "olmoe": (
        lambda: decoder("olmoe", num_hidden_layers=8, intermediate_size=512, num_experts=16),
        (4, 1536),
        ["model.layers"],
    ),
}
make, shape, lists = MODELS[name]
shape = (int(remedies.get("batch", shape[0])), *shape[1:])
with torch.device("meta"):
    model = make().to(dtype)
is_transformers = isinstance(model, transformers.PreTrainedModel)
layers = [layer for path in lists for layer in model.get_submodule(path).children()]
layers = [layer for layer in layers if type(layer).__name__ != "Conv2dNormActivation"]  # a stem


def checkpoint_layer(layer):
    forward = layer.forward
    layer.forward = lambda *args, **named: checkpoint(forward, *args, use_reentrant=False, **named)


def chunked_loss(inputs):
    head = model.get_output_embeddings()
    head.forward = lambda hidden: hidden
    hidden = model(inputs).logits.flatten(0, -2)
    del head.forward

    def piece(rows, labels):
        return functional.cross_entropy(head(rows).float(), labels, reduction="sum")

    pairs = zip(hidden.split(512), inputs.flatten().split(512), strict=True)
    return sum(checkpoint(piece, *pair, use_reentrant=False) for pair in pairs) / len(hidden)


def loss_of(size):
    if len(shape) == 2:
        tokens = torch.randint(1000, (size, shape[1]), device="cuda")
        if "chunked-loss" in remedies:
            return chunked_loss(tokens)
        return model(tokens, labels=tokens).loss
    output = model(torch.randn(size, *shape[1:], device="cuda", dtype=dtype))
    labels = torch.zeros(size, dtype=torch.long, device="cuda")
    return functional.cross_entropy(output.logits if is_transformers else output, labels)


if "checkpointing" in remedies:
    for layer in layers:
        checkpoint_layer(layer)
if ranks > 1:
    from torch.distributed.fsdp import fully_shard

    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl")
    else:
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=ranks)
    for module in [*layers, model]:
        fully_shard(module)
model.to_empty(device="cuda")
if is_transformers and ranks == 1:
    model.tie_weights()
with torch.no_grad():
    for tensor in [*model.parameters(), *model.buffers()]:
        tensor.fill_(0.01)
if "lora" in remedies:
    import peft

    ends = {path.rpartition(".")[2] for path, _ in model.named_modules()}
    targets = ends & {
        "q_proj",
        "v_proj",
        "query",
        "value",
        "q_lin",
        "v_lin",
        "c_attn",
        "query_key_value",
    }
    peft.inject_adapter_in_model(peft.LoraConfig(r=16, target_modules=list(targets)), model)

weights = [weight for weight in model.parameters() if weight.requires_grad]
if "8bit-optimizer" in remedies:
    import bitsandbytes

    optimizer = bitsandbytes.optim.AdamW8bit(weights)
else:
    optimizer = torch.optim.AdamW(weights, fused=True if "fused-optimizer" in remedies else None)

model.train()
for _ in range(3):
    for _ in range(parts):
        with torch.autocast("cuda", torch.bfloat16, enabled="bf16" in remedies):
            loss = loss_of(shape[0] // parts) / parts
        if is_wasteful:
            optimizer.zero_grad()
        loss.backward()
    optimizer.step()
    if not is_wasteful:
        optimizer.zero_grad()
torch.cuda.synchronize()
