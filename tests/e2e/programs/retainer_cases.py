"""Keeps arrays in each of Python's ways. An array's size in KiB is the number of its case."""

import atexit  # noqa: F401 (as every framework does)
import collections
import functools
import gc
import os
import sys
import threading
import types

import arrays
import driver
from arrays import Array

driver.use_cuda()
gc.disable()


class Plain:
    shared = [Array(1), Array(1)]

    def method(self):
        pass


class Slotted:
    __slots__ = ("first", "second")


def make_closure(unused, captured):
    return lambda: (unused, captured)


def generate(pending):
    yield


async def serve(request):
    pass


@functools.cache
def remembered(number):
    return Array(2)


def fail(local, argument=None):
    raise ValueError


def hold_in_thread(mine):
    local.buffer = mine.pop()
    started.set()
    threading.Event().wait()


def describe(first, seen=[]):  # noqa: B006
    seen.append(first)


def make_garbage():
    lost = Plain()
    lost.itself, lost.payload = lost, Array(3)


remembered(1)
remembered(2)
history = [Array(4), Array(4)]
inline = Plain()
inline.other, inline.value = 0, Array(5)
with_dict = Plain()
vars(with_dict)["late"] = Array(6)
slotted = Slotted()
slotted.second = Array(7)
callback = make_closure(None, Array(8))
generator = generate(Array(9))
next(generator)
coroutine = serve(Array(10))
recent = collections.deque([Array(11)])
record = {"loss": Array(12), "hf_" + "a" * 34: Array(13), "ann@example.com": Array(13)}
bound = Plain()
bound.weights = Array(14)
bound = bound.method
partial = functools.partial(print, Array(15))
größe = Array(16)
arrays.cache = {1: Array(17)}
threading.leftover = Array(18)
twice = [Array(19), Array(19)]
again = {1: twice[0], 2: twice[1]}
alias = history
chain = None
for _ in range(30):
    link = Plain()
    link.previous, link.payload = chain, Array(20)
    chain = link
del link
errors = []
try:
    fail(Array(21))
except ValueError as error:
    errors.append(error)
dataset = [[number] for number in range(60_000)]
dataset[30_000] = [Array(22)]
describe(Array(27))
sessions = {**dict.fromkeys(range(100)), "alice": Array(28)}
settings = types.SimpleNamespace(**{"ghp_" + "A1" * 18: Array(29)})
every = [Array(30) for _ in range(10)]
latest = every[-9:]
earliest = every[:9]
for _ in range(50):  # at each alignment, and beside each kind of object
    make_garbage()
gc.freeze()
local, started = threading.local(), threading.Event()
threading.Thread(target=hold_in_thread, args=([Array(23)],), daemon=True).start()
started.wait()


def main():
    results, in_cell = [Array(24)], Array(25)  # noqa: F841
    make_closure(lambda: in_cell, None)
    serve_twice()


def serve_twice():
    model = Array(31)
    try:
        fail(Array(26), model)
    except ValueError:
        arrays.census(sys.argv[1] == "all")
        os._exit(0)


main()
