"""Objects that free device memory in __del__, and ways for them to die: `cycles.py CASE`."""

import gc
import sys

from driver import allocate, cuda, use_cuda

MIB = 1 << 20
STEPS = 43
PERIOD = 8


class Batch:
    freed = 0

    def __init__(self, cyclic):
        self.address = allocate(64 * MIB)
        self.owner = self if cyclic else None

    def __del__(self):
        cuda.cuMemFree_v2(self.address)
        Batch.freed += 1


def collect_now_and_then(cyclic, period=PERIOD):
    gc.disable()
    for step in range(1, STEPS + 1):
        Batch(cyclic)
        if step % period == 0:
            gc.collect()


def cycle():
    collect_now_and_then(cyclic=True)


def no_cycle():
    collect_now_and_then(cyclic=False)


def cycle_collected_each_step():
    collect_now_and_then(cyclic=True, period=1)


def cycle_left_to_python():
    """Versions differ in when they collect, so this ends two steps after the third time."""
    ages = []
    while len(ages) < 3 or ages[2] < 2:
        before = Batch.freed
        Batch(cyclic=True).litter = [[] for _ in range(50)]
        ages = [age + 1 for age in ages] + [0] * (Batch.freed > before)


def list_cleared_on_purpose():
    window = []
    for _ in range(STEPS):
        window.append(Batch(cyclic=False))
        if len(window) == PERIOD:
            gc.collect()
            window.clear()


use_cuda()
globals()[sys.argv[1]]()
