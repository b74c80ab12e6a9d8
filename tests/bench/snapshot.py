"""report on a large snapshot: snapshot.py [MEGABYTES]. Needs no GPU.

The file is a recorded one, followed by its own allocations again and again.
"""

import pickle
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measuring import cost

KEPT = Path(__file__).parents[1] / "fixtures/snapshots"


def lengthen(name, size, file):
    """Returns the number of entries."""
    snapshot = pickle.loads((KEPT / name).read_bytes())
    history = snapshot["device_traces"][0]
    allocations = [one for one in history if one["action"] == "alloc"]
    cached = max(snapshot["segments"], key=lambda one: one["total_size"] - one["allocated_size"])
    step = [
        one | {"action": action, "addr": cached["address"], "size": min(one["size"], 1 << 24)}
        for one in allocations
        for action in ("alloc", "free_requested", "free_completed")
    ]
    assert cached["allocated_size"] == 0

    def add_steps(count):
        for _ in range(count):
            for one in step:
                time = history[-1]["time_us"] + 10
                history.append(one | {"time_us": time, "frames": list(one["frames"])})
        return len(pickle.dumps(snapshot))

    before, after = add_steps(10), add_steps(100)
    add_steps(100 * (size - after) // (after - before))
    with file.open("wb") as output:
        pickle.dump(snapshot, output)
    return len(history)


def main():
    size = int(sys.argv[1] if len(sys.argv) > 1 else 1000) * 10**6
    for stacks, name in {"all": "2.11-native.pickle", "Python": "2.11-split.pickle"}.items():
        with tempfile.NamedTemporaryFile(suffix=".pickle") as temporary:
            file = Path(temporary.name)
            with ProcessPoolExecutor(1) as other:  # a child would start with this one's peak
                entries = other.submit(lengthen, name, size, file).result()
            print(f"{stacks} stacks, {file.stat().st_size} B, {entries} entries:", end=" ")
            print(cost("report", file), flush=True)


if __name__ == "__main__":
    main()
