"""What watching uses adds to a launch-bound training step. Needs a GPU.

python3 tests/bench/uses.py [SECONDS]

Two processes watch and two do not. They take turns on the same two cores, so that they meet the
same noise. A process is watched in full only at first, so each tenth of the run is shown apart.
"""

import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measuring import VRAMTAP, collector_of, traced

MODES = ("off", "off", "on", "on")
STEPS_IN_A_TURN = 12
STATISTICS = {
    "mean": statistics.fmean,
    "quartile": lambda times: statistics.quantiles(times, n=4)[0],
}


@dataclass
class Job:
    name: str
    folder: Path
    process: subprocess.Popen


def start(name, mode, folder):
    command = [sys.executable, Path(__file__).with_name("uses_job.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    variables = traced(folder, VRAMTAP_USES=mode)
    return Job(name, folder, subprocess.Popen(command, env=variables, text=True, **pipes))


def take_turn(job):
    with contextlib.suppress(BrokenPipeError):
        print(STEPS_IN_A_TURN, file=job.process.stdin, flush=True)
    line = job.process.stdout.readline()
    if not line:
        sys.exit(f"{job.name} has ended:\n{job.process.stderr.read()[-3000:]}")
    return json.loads(line)


def pin(pid, cores):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)


def pin_all(jobs):
    cores = sorted(os.sched_getaffinity(0))
    for_jobs, for_others = cores[-2:], cores[:-2] or cores
    print(f"jobs on cores {for_jobs}, collectors on {for_others}", flush=True)
    pin(os.getpid(), for_others)
    for job in jobs:
        pin(job.process.pid, for_jobs)
        pin(collector_of(job.folder), for_others)


def take_turns(jobs, end):
    """The seconds of each step, by job. All jobs take the same number."""
    times = {job.name: [] for job in jobs}
    while True:
        for job in random.sample(jobs, len(jobs)):
            times[job.name] += take_turn(job)
        if time.monotonic() >= end:
            return times


def print_heading(jobs):
    print("Step times in ms. The quartile is the lower one. Steps are each process's, so far.")
    print("A spread is how far apart the two like processes are.")
    names = "".join(f"{job.name:>9}" for job in jobs)
    print(f"tenth  steps {'':8}{names}   on/off  off spread  on spread", flush=True)


def print_rows(label, steps, times):
    for name, statistic in STATISTICS.items():
        values = [statistic(one) for one in times.values()]
        off, on = values[:2], values[2:]
        cells = "".join(f"{1e3 * value:9.3f}" for value in values)
        ratio = sum(on) / sum(off)
        spreads = f"{max(off) / min(off) - 1:12.2%}{max(on) / min(on) - 1:11.2%}"
        print(f"{label:>5}{steps:7} {name:8}{cells}{ratio:9.4f}{spreads}", flush=True)


def measure(jobs, seconds):
    print_heading(jobs)
    overall = {job.name: [] for job in jobs}
    began = time.monotonic()
    for tenth in range(1, 11):
        times = take_turns(jobs, began + seconds * tenth / 10)
        for name, some in times.items():
            overall[name] += some
        steps = len(overall[jobs[0].name])
        print_rows(tenth, steps, times)
    print_rows("all", steps, overall)


def print_watched(job):
    command = [VRAMTAP, "report", job.folder, "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    (process,) = report["processes"]
    print(f"{job.name} watched: {json.dumps(process['devices'][0]['watched'])}", flush=True)


def main(seconds):
    with tempfile.TemporaryDirectory() as parent:
        jobs = [
            start(f"{mode} {number % 2 + 1}", mode, Path(parent) / str(number))
            for number, mode in enumerate(MODES)
        ]
        try:
            for job in jobs:
                take_turn(job)  # warms it up, and starts its threads and its collector
            pin_all(jobs)
            measure(jobs, seconds)
        finally:
            for job in jobs:
                job.process.communicate()  # the collector holds stderr, so this waits for it too
        for job in jobs:
            print_watched(job)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 300)
