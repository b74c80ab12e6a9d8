"""step_job.py [peer]: does what each line of stdin asks, and answers with a line of JSON.

WORK N        the seconds that each of N steps takes
WORK count    how many launches a step has
launch        uses up the first watched stretch
"""

import functools
import json
import sys
import time

import torch


def training(model, loss_of):
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        loss_of().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


@functools.cache
def small_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 256, "intermediate_size": 704, "num_attention_heads": 4}
    config = LlamaConfig(vocab_size=8192, num_hidden_layers=6, eos_token_id=None, **sizes)
    return LlamaForCausalLM(config).to("cuda", torch.bfloat16)


def llama():
    model, tokens = small_llama(), torch.randint(8192, (4, 128), device="cuda")
    return training(model, lambda: model(tokens, labels=tokens, use_cache=False).loss)


def generate():
    """A step is three tokens."""
    model, prompt = small_llama(), torch.randint(8192, (1, 16), device="cuda")
    mask = torch.ones_like(prompt)
    return lambda: model.generate(prompt, attention_mask=mask, max_new_tokens=3, do_sample=False)


def resnext():
    from torchvision.models import resnext50_32x4d

    model, images = resnext50_32x4d().cuda(), torch.randn(32, 3, 224, 224, device="cuda")
    return training(model, lambda: model(images).square().mean())


@functools.cache
def step_of(work):
    return {"llama": llama, "generate": generate, "resnext": resnext}[work]()


def seconds_of(step):
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def use_up_first_stretch():
    """Views that are not dense get a launch each."""
    views = [torch.zeros(2, 2, device="cuda")[:, 0] for _ in range(100)]
    for _ in range(12_000):
        torch._foreach_add_(views, 1)


def count_launches(step):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds_of(step)
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())


def answer(work, count=None):
    if work == "launch":
        return use_up_first_stretch()
    if count == "count":
        return count_launches(step_of(work))
    return [seconds_of(step_of(work)) for _ in range(int(count))]


if __name__ == "__main__":
    torch.manual_seed(0)
    if "peer" in sys.argv:
        torch.cuda.memory._record_memory_history(stacks="all", max_entries=100_000)
    for line in sys.stdin:
        print(json.dumps(answer(*line.split())), flush=True)
