"""python_cases.py CASE...: allocates from many kinds of Python frame, each time with a new size.

Prints, as JSON, the stack that Python itself saw at each allocation of each case.
"""

import asyncio
import contextlib
import ctypes
import gc
import itertools
import json
import sys
import threading

from driver import cuda, use_cuda

sizes = itertools.count(1000)
seen = []


def stack():
    frames = []
    frame = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([name, code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return frames


def take(*_):
    size = next(sizes)
    out = ctypes.byref(ctypes.c_uint64())
    frames, status = stack(), cuda.cuMemAlloc_v2(out, size)  # one line, so one line number
    assert status == 0
    seen.append([size, frames])
    return size


def run_source(source, file):
    exec(compile(source, file, "exec"), {"take": take})


def on_threads(*targets):
    def start(target):
        use_cuda()
        target()

    started = [threading.Thread(target=start, args=[target]) for target in targets]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def functions():
    def recurse(depth):
        return take() if depth == 0 else recurse(depth - 1)

    take()
    recurse(40)
    sorted([1], key=lambda _: take())
    with contextlib.suppress(KeyError):
        try:
            raise KeyError
        finally:
            take()


def methods():
    class Layer:
        in_class_body = take()

        def __init__(self):
            take()

        def __call__(self):
            take()

        def __getitem__(self, index):
            take()

        def __del__(self):
            take()

        @property
        def weight(self):
            return take()

        @classmethod
        def build(cls):
            return cls()

    layer = Layer.build()
    layer()
    return layer[layer.weight]


def specialised_bytecode():
    """The interpreter rewrites code that runs often, and then calls in other ways."""

    class Layer:
        def __init__(self, last):
            if last:
                take()

        def __getitem__(self, last):
            if last:
                take()

    def batches():
        for turn in range(3001):
            yield take() if turn == 3000 else 0

    for last in batches():
        Layer(last)[last]


def generators():
    def inner():
        try:
            yield take()
            yield take()
        except KeyError:
            yield take()

    def outer():
        yield from inner()

    list(outer())
    thrown_into = inner()
    next(thrown_into)
    thrown_into.throw(KeyError)


def coroutines():
    async def inner():
        await asyncio.sleep(0)
        take()

    async def outer():
        await asyncio.gather(inner(), inner())
        await inner()

    asyncio.run(outer())


def comprehensions():
    return (
        [take() for _ in range(1)],
        {take(): [take() for _ in range(1)] for _ in range(1)},
        {take() for _ in range(1)},
        sum(take() for _ in range(1)),
    )


def multi_line_calls():
    source = "take(\n take(),\n\n take(\n ),\n)\n(take\n .__call__(\n 1)\n .__add__(\n take()))\n"
    run_source(source, "multi_line.py")


def big_line_jumps():
    gaps = "".join("\n" * gap + "take()" for gap in (1, 126, 127, 128, 255, 256, 5000, 70000))
    backwards = "\ntake(" + "\n" * 3000 + "take())\n"
    long_line = "x = 0; " * 1000 + "take()\n"
    run_source(gaps + backwards + long_line, "jumps.py")


def non_ascii_names():
    # Python keeps these in one, two and four bytes a character.
    for name in ("größe", "模型", "𠮷田"):
        run_source(f"def {name}():\n    take()\n{name}()\n", f"/données/{name}.py")


def reused_code_addresses():
    addresses = set()
    for turn in range(3000):
        # Neighbours differ in just one of their file, their name and their lines.
        file, name, gap = f"file_{turn // 4}.py", f"f{turn // 2 % 2}", "\n" * (1 + turn % 2)
        scope = {"take": take}
        exec(compile(f"def {name}():{gap}    take()\n", file, "exec"), scope)
        addresses.add(id(scope[name].__code__))
        scope.pop(name)()
        if turn % 100 == 0:
            gc.collect()
    assert len(addresses) < 1500, "the addresses were not reused"


def threads():
    def first():
        for _ in range(20):
            take()

    def second():
        for _ in range(20):
            generators()

    on_threads(first, second, first, second)


def callback_from_c():
    ctypes.CFUNCTYPE(None)(lambda: generators())()


def traced_by_a_debugger():
    def tracer(*_):
        return tracer

    sys.settrace(tracer)
    generators()
    functions()
    sys.settrace(None)


use_cuda()
results = {}
for case in sys.argv[1:]:
    globals()[case]()
    gc.collect()
    results[case] = seen[:]
    seen.clear()
json.dump(results, sys.stdout)
