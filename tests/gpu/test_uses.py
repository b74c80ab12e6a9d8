"""No block is given to an operator after what vramtap calls its last use.

To judge kept run folders again, with no GPU: python tests/gpu/test_uses.py FOLDER…
"""

import bisect
import csv
import json
import math
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from gpu_jobs import VRAMTAP, python, run

RECORDS = "records.json"

# Each workload, with the starts of operators' names that show that it ran as intended.
WORKLOADS = {
    "cnn": ["convolution_backward", "cudnn_batch_norm"],
    "transformer": ["_scaled_dot_product", "embedding_dense_backward"],
    "optimizers": ["_fused_adamw_", "_foreach_addcdiv_", "_foreach_norm"],
    "compiled": ["triton_", "mm"],
    "graphs": ["replayed addmm", "replayed _foreach_"],
    "reduce_overhead": ["triton_", "replayed triton_"],
    "libraries": ["_fft_r2c", "linalg_inv_ex", "_cudnn_rnn_backward", "_embedding_bag", "cat"],
    "table": ["uploaded_table", "filled_table"],
    "shared": ["read_in_child"],
}
# Their reads are in no launch's arguments, so "unknown" is a right answer for any block.
MAY_BE_UNKNOWN = {"graphs", "reduce_overhead", "table", "shared"}

# What an operator is given and does not read, and why.
SHAPE_ONLY = {
    ("empty_like", "self"): "gives the result its shape, type and device",
    ("full_like", "self"): "gives the result its shape, type and device",
    ("ones_like", "self"): "gives the result its shape, type and device",
    ("rand_like", "self"): "gives the result its shape, type and device",
    ("randn_like", "self"): "gives the result its shape, type and device",
    ("zeros_like", "self"): "gives the result its shape, type and device",
    ("new_empty", "self"): "gives the result its type and device",
    ("new_empty_strided", "self"): "gives the result its type and device",
    ("new_full", "self"): "gives the result its type and device",
    ("new_ones", "self"): "gives the result its type and device",
    ("new_zeros", "self"): "gives the result its type and device",
}


@dataclass
class Block:
    """Times are the trace's, in microseconds."""

    address: int
    size: int
    born: int
    died: float
    last_use: int | None
    site: str


@dataclass
class Audit:
    workload: str
    records: int = 0  # all but the replayed ones whose addresses were free
    found: Counter = field(default_factory=Counter)  # records that lie in a block, by operator
    known: int = 0  # those of them whose block has a last use
    misses: Counter = field(default_factory=Counter)  # by operator and argument
    examples: dict = field(default_factory=dict)  # the first miss of each

    def __str__(self):
        lines = [
            f"{self.workload}: {self.records} records, {self.found.total()} in a block, "
            f"{self.known} with a known last use, {self.misses.total()} missed"
        ]
        for key, count in self.misses.most_common():
            lines.append(f"{count:6} {key}, such as {self.examples[key]}")
        return "\n".join(lines)


def output_of(*arguments):
    command = [VRAMTAP, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def microseconds(seconds):
    return round(float(seconds) * 1e6)


def latest_start_ns(folder, recorded):
    """The latest that the trace's time zero can be, so that no record seems later than it was."""
    processes = json.loads(output_of("report", folder, "--json"))["processes"]
    (process,) = (one for one in processes if one["pid"] == recorded["pid"])
    times = {mark["name"]: 1000 * microseconds(mark["time"]) for mark in process["marks"]}
    earliest = max(before - times[name] for name, (before, _) in recorded["marks"].items())
    latest = min(after - times[name] for name, (_, after) in recorded["marks"].items())
    # The trace rounds to a microsecond. A wide gap would put records in the wrong blocks.
    assert -1000 <= latest - earliest < 50_000, "the clocks cannot be aligned"
    return latest


def blocks_of(folder, pid):
    rows = csv.DictReader(output_of("export", folder, "--format", "csv", "-o", "-").splitlines())
    return [
        Block(
            address=int(row["address"], 16),
            size=int(row["bytes"]),
            born=microseconds(row["born"]),
            died=microseconds(row["died"]) if row["died"] else math.inf,
            last_use=microseconds(row["last_use"]) if row["last_use"] else None,
            site=f"{row['op']} at {Path(row['file']).name}:{row['line']}",
        )
        for row in rows
        if int(row["pid"]) == pid and row["address"]
    ]


def with_blocks(records, blocks):
    """Gives each record with the block that held its address at its time, or with None."""
    unborn = sorted(blocks, key=lambda block: block.born, reverse=True)
    born = []  # by address; the dead are dropped when a search meets them
    for record in sorted(records, key=lambda record: record["time"]):
        while unborn and unborn[-1].born <= record["time"]:
            bisect.insort(born, unborn.pop(), key=lambda block: block.address)
        index = bisect.bisect(born, record["address"], key=lambda block: block.address) - 1
        while index >= 0 and born[index].died < record["time"]:
            del born[index]
            index -= 1
        is_inside = index >= 0 and record["address"] < born[index].address + born[index].size
        yield record, born[index] if is_inside else None


def audit(folder):
    """Compares the records in a run folder with its trace. Needs no GPU."""
    recorded = json.loads((Path(folder) / RECORDS).read_text())
    start_ns = latest_start_ns(folder, recorded)
    records = [
        record | {"time": (record["time_ns"] - start_ns) // 1000}
        for record in recorded["records"]
        if (record["operator"], record["argument"]) not in SHAPE_ONLY
    ]
    result = Audit(recorded["workload"])
    for record, block in with_blocks(records, blocks_of(folder, recorded["pid"])):
        if block is None and record["is_replayed"]:
            continue  # a graph's temporaries are freed during its capture
        result.records += 1
        if block is None:
            continue
        operator = ("replayed " if record["is_replayed"] else "") + record["operator"]
        result.found[operator] += 1
        if block.last_use is None:
            continue
        result.known += 1
        if block.last_use < record["time"]:
            key = operator, record["argument"]
            result.misses[key] += 1
            example = f"{block.size} B from {block.site}, {record['time'] - block.last_use} µs late"
            result.examples.setdefault(key, example)
    return result


def check(result):
    assert not result.misses, str(result)
    assert result.found.total() > 0.9 * result.records, str(result)
    for start in WORKLOADS[result.workload]:
        assert any(name.startswith(start) for name in result.found), f"no record of {start}"
    if result.workload not in MAY_BE_UNKNOWN:
        assert result.known > 0.5 * result.found.total(), str(result)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_no_block_is_read_after_its_last_use(folder, workload):
    run(python("audited.py", workload, folder / RECORDS), folder)
    result = audit(folder)
    print(result)
    check(result)


if __name__ == "__main__":
    results = [audit(folder) for folder in sys.argv[1:]]
    print(*results, sep="\n")
    for result in results:
        check(result)
