"""Snapshots that are written by hand, in PyTorch's layout.

Run it as a program to write the fuzzer's seeds into a folder.
"""

import pickle
import sys
from pathlib import Path

MIB = 1 << 20
BASE = 1 << 40
START_US = 1_700_000_000_000_000


def frames(line, name="<module>", file="/job/train.py"):
    return [{"filename": file, "line": line, "name": name}]


def entry(action, offset, size, line=1, **more):
    stack = frames(line) if line else []
    fields = {"action": action, "addr": BASE + offset, "size": size, "stream": 0, "frames": stack}
    return fields | more


def freed(offset, size, line=1):
    return [entry(action, offset, size, line) for action in ("free_requested", "free_completed")]


def oom(size, free, line=1):
    return {"action": "oom", "size": size, "device_free": free, "stream": 0, "frames": frames(line)}


def segment(offset, total, *blocks, **more):
    """Each block is (size, line). One with no line is free, as is what is left at the end."""
    listed, address = [], BASE + offset
    for size, line in (*blocks, (total - sum(size for size, _ in blocks), None)):
        if size:
            state = "active_allocated" if line else "inactive"
            own = {"address": address, "size": size, "requested_size": size, "state": state}
            listed.append(own | {"frames": frames(line) if line else []})
        address += size
    fields = {"device": 0, "address": BASE + offset, "total_size": total, "stream": 0}
    return fields | {"blocks": listed} | more


def snapshot(segments, *histories):
    for history in histories:
        for number, one in enumerate(history):
            one["time_us"] = START_US + 1000 * number
    return {"segments": segments, "device_traces": list(histories)}


def simple():
    """The peak is 50 MiB, of lines 10 and 20. Line 10's 30 MiB stay."""
    history = [
        entry("segment_alloc", 0, 30 * MIB, 10),
        entry("alloc", 0, 30 * MIB, 10),
        entry("segment_alloc", 64 * MIB, 20 * MIB, 20),
        entry("alloc", 64 * MIB, 20 * MIB, 20),
        *freed(64 * MIB, 20 * MIB, 21),
    ]
    return snapshot([segment(0, 30 * MIB, (30 * MIB, 10)), segment(64 * MIB, 20 * MIB)], history)


def pinned(free):
    """12 MiB of line 11 pin a segment of 600 MiB, and then line 12 asks for 700."""
    history = [
        entry("segment_alloc", 0, 600 * MIB, 10),
        entry("alloc", 0, 600 * MIB, 10),
        *freed(0, 600 * MIB, 10),
        entry("alloc", 0, 12 * MIB, 11),
        oom(700 * MIB, free, 12),
    ]
    return snapshot([segment(0, 600 * MIB, (12 * MIB, 11))], history)


def varied():
    """It begins late, on two devices, with expandable segments, a backward pass and odd names."""
    node = frames(0, "torch::autograd::generated::MmBackward0::apply(std::vector<int>&&)", "??")
    engine = frames(0, "torch::autograd::Engine::thread_main()", "")
    history = [
        *freed(0, 2 * MIB),
        entry("segment_map", 20 * MIB, 40 * MIB, pool_id=(0, 1)),
        entry("alloc", 0, 25 * MIB, frames=node + engine),
        entry("free_requested", 0, 25 * MIB, None),
        entry("alloc", 30 * MIB, 512, frames=frames(3, "\x1b[2J", "C:\\job\\\x9b.py")),
        entry("free_completed", 0, 25 * MIB),
        entry("segment_unmap", 40 * MIB, 20 * MIB),
        oom(90 * MIB, 0),
    ]
    pages = segment(0, 40 * MIB, (30 * MIB, None), (512, 3), is_expandable=True)
    made = snapshot([pages, segment(64 * MIB, 2 * MIB, (512, 5), device=1)], history, [])
    return made | {"allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64"}}


if __name__ == "__main__":
    seeds = {"simple": (simple(), 2), "pinned": (pinned(300 * MIB), 4), "varied": (varied(), 5)}
    for name, (made, protocol) in seeds.items():
        Path(sys.argv[1], f"{name}.pickle").write_bytes(pickle.dumps(made, protocol))
