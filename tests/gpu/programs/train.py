"""Trains a model for a few steps, then prints its losses and PyTorch's own counters as JSON."""

import argparse
import contextlib
import json

import torch
import torch.nn.functional as F

STEPS = 4


class Samples(torch.utils.data.Dataset):
    def __init__(self, model, count):
        self.model = model
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        generator = torch.Generator().manual_seed(index)
        if self.model == "resnext":
            return torch.randn(3, 224, 224, generator=generator), index % 1000
        tokens = torch.randint(8192, (257,), generator=generator)
        return tokens[:-1], tokens[1:]


def make_model(name):
    if name == "resnext":
        import torchvision

        return torchvision.models.resnext50_32x4d()
    import transformers

    config = transformers.GPT2Config(
        n_layer=4,
        n_embd=256,
        n_head=4,
        vocab_size=8192,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
        attn_implementation="eager",
    )
    return transformers.GPT2LMHeadModel(config)


def loss_of(model, inputs, targets):
    if inputs.is_floating_point():
        return F.cross_entropy(model(inputs), targets)
    # Given whole, since building the mask copies from the host, which a graph cannot capture.
    length = inputs.shape[1]
    mask = torch.full((1, 1, length, length), -1e9, device=inputs.device).triu(1)
    logits = model(inputs, attention_mask=mask).logits
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def step(model, optimizer, inputs, targets):
    optimizer.zero_grad()
    loss = loss_of(model, inputs, targets)
    loss.backward()
    optimizer.step()
    return loss.detach()


def on_the_default_stream(batches):
    for inputs, targets in batches:
        yield inputs.cuda(non_blocking=True), targets.cuda(non_blocking=True)


def on_a_side_stream(batches):
    side = torch.cuda.Stream()
    for batch in batches:
        with torch.cuda.stream(side):
            tensors = [tensor.cuda(non_blocking=True) for tensor in batch]
        torch.cuda.current_stream().wait_stream(side)
        for tensor in tensors:
            tensor.record_stream(torch.cuda.current_stream())
        yield tensors


def train_in_a_graph(model, optimizer, batches):
    static = next(batches)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):
            step(model, optimizer, *static)
    torch.cuda.current_stream().wait_stream(side)
    optimizer.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(model, optimizer, *static)
    losses = []
    for batch in batches:
        for target, source in zip(static, batch, strict=True):
            target.copy_(source)
        graph.replay()
        losses.append(loss.item())
    return losses


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=["resnext", "gpt2"])
    parser.add_argument("mode")
    arguments = parser.parse_args()
    mode = arguments.mode

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(mode == "deterministic")
    model = make_model(arguments.model).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), capturable=mode == "graphs")
    if mode == "compile":
        model = torch.compile(model)
    loader = torch.utils.data.DataLoader(
        Samples(arguments.model, 8 * STEPS),
        batch_size=8,
        num_workers=2 if mode == "workers" else 0,
        pin_memory=mode in ("workers", "streams"),
    )
    batches = (on_a_side_stream if mode == "streams" else on_the_default_stream)(loader)
    profiler = torch.profiler.profile(profile_memory=True) if mode == "profiler" else None
    with profiler or contextlib.nullcontext():
        if mode == "graphs":
            losses = train_in_a_graph(model, optimizer, batches)
        else:
            losses = [step(model, optimizer, *batch).item() for batch in batches]

    result = {
        "losses": [loss.hex() for loss in losses],
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
    }
    if profiler:
        events = profiler.profiler.kineto_results.events()
        on_gpu = [event for event in events if event.device_type().name == "CUDA"]
        result["memory_events"] = sum(event.name() == "[memory]" for event in on_gpu)
        result["kernel_events"] = len(on_gpu) - result["memory_events"]
    print(json.dumps(result))


if __name__ == "__main__":
    main()
