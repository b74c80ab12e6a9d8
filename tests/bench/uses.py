"""What watching uses adds to a launch-bound training step. Needs a GPU.

python3 tests/bench/uses.py [SECONDS]

Four processes watch and four do not. They take turns on the same two cores, so that they meet the
same noise. Steps are timed inside the first watched stretch, and again after it. Processes that
take turns would be watched for a larger share of their steps than one that runs alone, so the
average over ten minutes is worked out from the two.
"""

import contextlib
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from measuring import VRAMTAP, collector_of, traced

ALL_CORES = sorted(os.sched_getaffinity(0))
EACH = 4
MOST_WATCHED = 1_450_000  # launches in ten minutes, as a unit test holds the schedule to
STEPS_IN_A_TURN = 12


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


def ask(job, request):
    with contextlib.suppress(BrokenPipeError):
        print(request, file=job.process.stdin, flush=True)
    line = job.process.stdout.readline()
    if not line:
        sys.exit(f"{job.name} has ended:\n{job.process.stderr.read()[-3000:]}")
    return json.loads(line)


def pin(pid, cores):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)


def pin_all(jobs):
    for_jobs, for_others = ALL_CORES[-2:], ALL_CORES[:-2] or ALL_CORES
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
            times[job.name] += ask(job, STEPS_IN_A_TURN)
        if time.monotonic() >= end:
            return times


def compare(label, times):
    """Returns the step's seconds with no watching, what watching adds, and its standard error."""
    scores = [statistics.quantiles(one, n=4)[0] for one in times.values()]
    off, on = scores[:EACH], scores[EACH:]
    step = statistics.fmean(off)
    added = statistics.fmean(on) / step - 1
    error = math.sqrt((statistics.variance(off) + statistics.variance(on)) / EACH) / step
    each = " ".join(f"{1e3 * score:.2f}" for score in scores)
    print(f"{label}: {added:+.2%} ± {error:.2%}; lower quartiles in ms, off then on: {each}")
    return step, added, error


def watched_in(job):
    command = [VRAMTAP, "report", job.folder, "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return report["processes"][0]["devices"][0]["watched"]


def measure(jobs, seconds):
    for job in jobs:
        ask(job, STEPS_IN_A_TURN)  # warms it up, and starts its threads and its collector
    pin_all(jobs)
    _, watched, _ = compare("while watched", take_turns(jobs, time.monotonic() + seconds / 6))
    assert watched_in(jobs[-1])["whole"], "the first stretch ended early: give fewer seconds"
    with ThreadPoolExecutor(len(jobs)) as pool:
        for job in jobs:
            pin(job.process.pid, ALL_CORES)
        list(pool.map(lambda job: ask(job, "launch"), jobs))
    pin_all(jobs)
    times = take_turns(jobs, time.monotonic() + seconds * 5 / 6)
    step, between, error = compare("between stretches", times)
    assert watched_in(jobs[-1])["stretches"] == 1, "a second stretch began: give fewer seconds"
    launches = ask(jobs[0], "count")
    share = MOST_WATCHED / launches * step / 600
    print(f"{launches} launches a step, so at most {share:.1%} of ten minutes is watched")
    print(f"over ten minutes: {share * watched + (1 - share) * between:+.2%} ± {error:.2%}")


def main(seconds):
    with tempfile.TemporaryDirectory() as parent:
        modes = enumerate(["off"] * EACH + ["on"] * EACH)
        jobs = [start(f"{mode} {n}", mode, Path(parent) / str(n)) for n, mode in modes]
        try:
            measure(jobs, seconds)
        finally:
            for job in jobs:
                job.process.communicate()  # the collector holds stderr, so this waits for it too


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 180)
