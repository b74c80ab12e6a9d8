"""What tracing costs a PyTorch job besides time in its steps. Needs a GPU.

python3 tests/bench/capture.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import collector_of, idle_percent, median_text, traced


def run(work, *, preload):
    command = [sys.executable, Path(__file__).with_name("capture_job.py"), work]
    with tempfile.TemporaryDirectory() as folder:
        variables = traced(folder) if preload else os.environ
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=variables, **pipes) as job:
            result = json.loads(job.stdout.readline())
            if preload:
                time.sleep(1)
                result["idle"] = idle_percent(collector_of(folder), 2)
            start = time.perf_counter()
            job.communicate()
            return result | {"exit": time.perf_counter() - start}


def in_pairs(work, count):
    """Processes with and without the library, side by side."""
    with ThreadPoolExecutor(2 * count) as pool:
        started = [pool.submit(run, work, preload=preload) for preload in [True, False] * count]
    results = [one.result() for one in started]
    return list(zip(results[::2], results[1::2], strict=True))


def main():
    for work, count in (("gpt2", 3), ("resnext", 1)):
        pairs = in_pairs(work, count)
        print(f"{work}:")
        print("  idle:", median_text([ours["idle"] for ours, _ in pairs], "% of a core"))
        for key, unit in (("memory", " MiB"), ("exit", " s")):
            added = [ours[key] - plain[key] for ours, plain in pairs]
            print(f"  added {key}:", median_text(added, unit, sign="+"))


if __name__ == "__main__":
    main()
