"""census_stress.py COUNT: trains on threads while others take COUNT censuses.

With 0 it only trains. It prints, as JSON, all that a census must leave as it was.
"""

import collections
import ctypes
import gc
import json
import signal
import sys
import threading

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

COUNT = int(sys.argv[1])
STEPS = 25
calls = collections.Counter()
is_armed = False


def trap(name, original):
    def method(*arguments, **keywords):
        if is_armed:
            calls[name] += 1
            raise RuntimeError(name)
        return original(*arguments, **keywords) if original else NotImplemented

    return method


def hostile(name, base, kind=type):
    """A subclass whose every special method raises once the traps are armed."""
    left = {"__class__", "__new__", "__init__", "__doc__", "__dict__", "__module__", "__name__"}
    left |= {"__init_subclass__", "__subclasshook__", "__class_getitem__", "__qualname__"}
    special = {one for other in (base, dict, list, int) for one in dir(other) if one[:2] == "__"}
    special |= {"__getattr__", "__call__", "__next__", "__get__", "__instancecheck__"}
    own = {one: getattr(base, one, None) for one in special - left}
    methods = {one: trap(one, old) for one, old in own.items() if old is None or callable(old)}
    return kind(name, (base,), methods)


def make_hostile_objects():
    meta = hostile("Meta", type)
    objects = []
    for base in (object, dict, list, tuple, set, str, Exception, nn.Module):
        one = base.__new__(hostile("Hostile", base, meta))
        object.__setattr__(one, "tensor", torch.ones(4, device="cuda"))
        objects.append(one)
    objects.append({objects[5]: objects[0]})
    return objects


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        ctx.save_for_backward(value)
        return value * value

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


def train(seed):
    generator = torch.Generator().manual_seed(seed)
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    for weight in model.parameters():
        weight.data = torch.rand(weight.shape, generator=generator)
    model.cuda()
    optimizer = torch.optim.Adam(model.parameters(), foreach=False)
    losses = []
    for _ in range(STEPS):
        batch = torch.rand(4, 8, generator=generator).cuda()
        scratch = torch.empty(1 << 20, device="cuda")  # noqa: F841
        outputs = tuple(checkpoint(model, part, use_reentrant=False) for part in batch.chunk(2))
        loss = Square.apply(torch.cat(outputs)).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item().hex())
    return losses


def take_censuses(library, count):
    for number in range(count):
        library.vramtap_take_census(number % 10 == 0)


def beside_censuses(count, work):
    """Repeats work() while two threads take censuses: one holds the GIL, and one asks for it."""
    takers = [
        threading.Thread(target=take_censuses, args=(kind(None), count // 2))
        for kind in (ctypes.PyDLL, ctypes.CDLL)
    ]
    for taker in takers:
        taker.start()
    results = {json.dumps(work())}
    while any(taker.is_alive() for taker in takers):
        results.add(json.dumps(work()))
    return sorted(results)


def train_on_two_threads():
    losses = {}
    trainers = [
        threading.Thread(target=lambda seed=seed: losses.update({seed: train(seed)}))
        for seed in (1, 2)
    ]
    for trainer in trainers:
        trainer.start()
    for trainer in trainers:
        trainer.join()
    return sorted(losses.items())


def train_alone():
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return train(3), torch.cuda.max_memory_allocated() - before


def references():
    counts = [(sys.getrefcount(one), len(gc.get_referents(one))) for one in watched]
    return counts, kept._use_count(), sys.getrefcount(kept.grad_fn)


def on_alarm(*_):
    calls["alarms"] = 1


train(0)
watched = make_hostile_objects()
kept = Square.apply(torch.ones(4, device="cuda", requires_grad=True))
watched += [kept, *gc.get_referents(*watched)]
watched = [one for one in watched if not issubclass(type(one), (str, type))]
gc.collect()
before = references()
is_armed = True
sys.setswitchinterval(1e-5)
signal.signal(signal.SIGALRM, on_alarm)
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
results = {
    "threads": beside_censuses(COUNT * 3 // 4, train_on_two_threads),
    "alone": beside_censuses(COUNT // 4, train_alone),
}
signal.setitimer(signal.ITIMER_REAL, 0)
results |= {"references": references() == before, "calls": calls}
is_armed = False
print(json.dumps(results))
