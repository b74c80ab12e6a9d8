"""A week's events, with a leak from the middle on and an OOM at the end. Needs no GPU.

python3 tests/bench/week.py [EVENTS]    # after scripts/build.sh --tests
"""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import BUILD, VRAMTAP, collector_of, status_mib, timed, traced


def disk_mib(folder):
    total = 0
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
            total += entry.stat().st_size
    return total / 2**20


def main(events):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variables = traced(folder, LD_LIBRARY_PATH=str(BUILD / "sim"), VRAMTAP_QUIET="1")
        command = [BUILD / "e2e/flood", str(events), "leaky"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        disk, memory = 0, []
        with subprocess.Popen(command, env=variables, **pipes) as job:
            time.sleep(1)
            collector = collector_of(folder)
            while not select.select([job.stdout], [], [], 0.02)[0]:
                disk = max(disk, disk_mib(folder))
                memory.append(status_mib(collector, "VmHWM"))
            job.communicate()
        quarters = ", ".join(f"{memory[len(memory) * n // 4 - 1]:.0f}" for n in range(1, 5))
        print(f"disk: at most {disk:.0f} MiB, and {disk_mib(folder):.0f} MiB at the end")
        print(f"the collector's peak memory by each quarter of the run: {quarters} MiB")
        for options in (["--brief"], []):
            seconds, mib = timed([VRAMTAP, "report", folder, *options])
            print("report", *options, f"takes {seconds:.2f} s and {mib:.0f} MiB", flush=True)
        subprocess.run([VRAMTAP, "report", folder, "--brief"], check=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10**9)
