"""Loops that leak, and healthy ones that resemble them: `loops.py CASE [NUMBER ...]`."""

import collections
import sys
import time

from driver import allocate, cuda, use_cuda

MIB = 1 << 20
free = cuda.cuMemFree_v2


def work():
    free(allocate(100 * MIB))


def keep(size):
    return allocate(size)


def steady(steps):
    """A library tries a large scratch buffer in the first step."""
    allocate(500 * MIB)
    for step in range(steps):
        work()
        if step == 0:
            free(allocate(300 * MIB))


def leak(steps, size):
    for _ in range(steps):
        keep(size)
        work()


def leak_then_tidy_up(steps, size):
    kept = []
    for _ in range(steps):
        kept.append(keep(size))
        work()
    for address in kept:
        free(address)


def cache(steps, entries):
    kept = collections.deque()
    for _ in range(steps):
        kept.append(keep(16 * MIB))
        if len(kept) > entries:
            free(kept.popleft())
        work()


def late_state():
    """State that is made once, in the middle of the run, and is still held at exit."""
    for step in range(40):
        if step == 25:
            keep(1024 * MIB)
        work()


def varying_batches():
    batch = keep(MIB)
    for step in range(60):
        previous, batch = batch, keep((step * 37 % 50 + 1) * 10 * MIB)
        free(previous)
        work()


def load_layers(staged):
    layers = []
    for _ in range(24):
        layers.append(keep(64 * MIB))
        if staged:
            work()
    return layers


def set_up_then_loop():
    load_layers(staged=True)
    for _ in range(50):
        work()


def set_up_then_compute(staged):
    """After the set-up, nearly all of the run allocates nothing."""
    start = time.monotonic()
    load_layers(staged)
    time.sleep(1.2 + 10 * (time.monotonic() - start))


def set_up_then_tidy_up():
    for address in load_layers(staged=False):
        free(address)


use_cuda()
globals()[sys.argv[1]](*map(int, sys.argv[2:]))
