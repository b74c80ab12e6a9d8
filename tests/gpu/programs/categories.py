"""Trains a model, and prints the sums of its real tensors at one instant of the third step.

A huge tensor, dropped at once, makes that instant the peak.
"""

import argparse
import functools
import json

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

MODES = ["fp32", "autocast", "checkpoint", "reentrant", "accumulation", "lora", "fsdp2"]
STEPS = 4
HUGE = 3 * 2**30


def make_resnet(mode):
    import torchvision

    model = torchvision.models.resnet50().cuda()
    blocks = [*model.layer1, *model.layer2, *model.layer3, *model.layer4]
    if mode in ("checkpoint", "reentrant"):
        for block in blocks:
            block.forward = functools.partial(
                checkpoint, block.forward, use_reentrant=mode == "reentrant"
            )
    return model, blocks


def make_llama(mode):
    import transformers

    config = transformers.LlamaConfig(
        num_hidden_layers=8,
        hidden_size=512,
        intermediate_size=1408,
        num_attention_heads=8,
        num_key_value_heads=8,
        vocab_size=8192,
        use_cache=False,
    )
    model = transformers.LlamaForCausalLM(config).cuda()
    blocks = list(model.model.layers)
    if mode in ("checkpoint", "reentrant"):
        options = {"use_reentrant": mode == "reentrant"}
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs=options)
    if mode == "lora":
        import peft

        targets = ["q_proj", "v_proj", "up_proj", "down_proj"]
        model = peft.get_peft_model(model, peft.LoraConfig(r=32, target_modules=targets))
    return model, blocks


def resnet_loss(model, scale):
    images = torch.randn(8 * scale, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (len(images),), device="cuda")
    return F.cross_entropy(model(images), labels)


def llama_loss(model, scale):
    tokens = torch.randint(8192, (3 * scale, 512), device="cuda")
    return F.cross_entropy(model(input_ids=tokens).logits.flatten(0, 1), tokens.flatten())


MODELS = {"resnet": (make_resnet, resnet_loss), "llama": (make_llama, llama_loss)}


def shard(model, blocks):
    from torch.distributed.fsdp import fully_shard

    torch.cuda.set_device(0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    for module in [*blocks, model]:
        fully_shard(module)


def bytes_of(tensors):
    """The size of the distinct storages that these tensors have on the GPU."""
    local = [getattr(tensor, "_local_tensor", tensor) for tensor in tensors if tensor is not None]
    storages = [tensor.untyped_storage() for tensor in local if tensor.is_cuda]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def peak_here(model, at_rest, optimizer):
    # While FSDP2 has a module unsharded, the module shows those parameters and not its shards.
    parameters = [*at_rest, *model.parameters()]
    state = [tensor for one in optimizer.state.values() for tensor in one.values()]
    torch.cuda.empty_cache()
    huge = torch.empty(HUGE, dtype=torch.uint8, device="cuda")
    allocated = torch.cuda.memory_allocated()
    del huge
    torch.cuda.empty_cache()
    sums = {
        "parameters": bytes_of([*parameters, *model.buffers()]),
        "gradients": bytes_of(parameter.grad for parameter in parameters),
        "optimizer": bytes_of(state),
    }
    print(json.dumps({"allocated": allocated, "sums": sums}))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("instant", choices=["in_forward", "after_backward"], nargs="?")
    arguments = parser.parse_args()
    mode, instant = arguments.mode, arguments.instant

    make, loss_of = MODELS[arguments.model]
    model, blocks = make(mode)
    model.train()
    if mode == "fsdp2":
        shard(model, blocks)
    at_rest = list(model.parameters())
    optimizer = torch.optim.AdamW([one for one in at_rest if one.requires_grad], lr=1e-4)
    # Activations of over 1 GiB, and twice that when no huge tensor has to outdo them.
    scale = (3 if mode == "autocast" else 2) * (1 if instant else 2)

    def reached(place):
        if step == 2 and place == instant:
            peak_here(model, at_rest, optimizer)

    blocks[len(blocks) // 2].register_forward_pre_hook(lambda *_: reached("in_forward"))
    for step in range(STEPS):  # noqa: B007
        optimizer.zero_grad()
        for _ in range(3 if mode == "accumulation" else 1):
            with torch.autocast("cuda", torch.bfloat16, enabled=mode == "autocast"):
                loss = loss_of(model, scale)
            loss.backward()
        reached("after_backward")
        optimizer.step()
    if mode == "fsdp2":
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
