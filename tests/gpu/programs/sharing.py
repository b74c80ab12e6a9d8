"""Hands a tensor to a spawned process, which maps the parent's memory."""

import torch
import torch.multiprocessing as multiprocessing


def child(tensor):
    assert tensor.sum().item() == tensor.numel()


if __name__ == "__main__":
    shared = torch.ones(2**24, device="cuda")
    process = multiprocessing.get_context("spawn").Process(target=child, args=(shared,))
    process.start()
    process.join()
    raise SystemExit(process.exitcode)
