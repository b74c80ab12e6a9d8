"""What tracing costs a PyTorch job besides time in its steps. Needs a GPU.

python3 tests/bench/capture.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import collector_of, idle_percent, median_text, traced

PAIRS = 5


def start(work, variables):
    command = [sys.executable, Path(__file__).with_name("capture_job.py"), work]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=variables, **pipes)


def seconds_to_exit(job):
    begin = time.perf_counter()
    job.communicate()
    return time.perf_counter() - begin


def measure(work, folders):
    """Processes with and without the library train side by side. They exit one at a time, so
    that no exit can wait for another."""
    jobs = [start(work, one) for folder in folders for one in (traced(folder), os.environ)]
    memory = [json.loads(job.stdout.readline())["memory"] for job in jobs]
    time.sleep(1)
    idle = [idle_percent(collector_of(folder), 1) for folder in folders]
    exits = [seconds_to_exit(job) for job in jobs]
    print(f"{work}:")
    print("  idle:", median_text(idle, "% of a core"))
    for name, values, unit in (("memory", memory, " MiB"), ("exit", exits, " s")):
        added = [ours - plain for ours, plain in zip(values[::2], values[1::2], strict=True)]
        print(f"  added {name}:", median_text(added, unit, sign="+"))


def main():
    for work in ("gpt2", "resnext"):
        with tempfile.TemporaryDirectory() as parent:
            measure(work, [Path(parent) / str(number) for number in range(PAIRS)])


if __name__ == "__main__":
    main()
