"""What tracing adds to a step, beside PyTorch's own recorder. Needs a GPU.

python3 tests/bench/step.py [--each N] [--seconds S] [--library FILE]… WORK…

A WORK is llama, generate or resnext. All processes are alive at once, are pinned with their
collectors to the same two cores, and take turns of a dozen steps. Each is scored by its lower
quartile. --library adds processes under another build, for comparison.

Steps are timed inside the first stretch in which launches are watched, and again after it.
Processes that take turns would be watched for more of their steps than one that runs alone, so the
average over ten minutes is worked out from the two.
"""

import argparse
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
MOST_WATCHED = 1_450_000  # launches in ten minutes, as a unit test holds the schedule to
STEPS_IN_A_TURN = 12
# The mode, and the one that it is compared with.
PAIRS = [("peer", "untraced"), ("traced", "untraced"), ("traced", "uses off")]


@dataclass
class Job:
    mode: str
    folder: Path
    process: subprocess.Popen

    @property
    def is_traced(self):
        return self.mode not in ("untraced", "peer")

    @property
    def watches(self):
        return self.is_traced and self.mode != "uses off"


def start(mode, folder):
    command = [sys.executable, Path(__file__).with_name("step_job.py"), mode]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    variables = {
        "untraced": os.environ,
        "peer": os.environ,
        "traced": traced(folder),
        "uses off": traced(folder, VRAMTAP_USES="off"),
    }.get(mode, traced(folder, LD_PRELOAD=mode))
    return Job(mode, folder, subprocess.Popen(command, env=variables, text=True, **pipes))


def ask(job, *request):
    with contextlib.suppress(BrokenPipeError):
        print(*request, file=job.process.stdin, flush=True)
    line = job.process.stdout.readline()
    if not line:
        sys.exit(f"a job ({job.mode}) has ended:\n{job.process.stderr.read()[-3000:]}")
    return json.loads(line)


def ask_all(jobs, *request):
    with ThreadPoolExecutor(len(ALL_CORES)) as pool:
        list(pool.map(lambda job: ask(job, *request), jobs))


def pin(jobs, cores):
    for job in jobs:
        for pid in [job.process.pid, *([collector_of(job.folder)] if job.is_traced else [])]:
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), cores)


def take_turns(jobs, work, seconds):
    """The lower quartile of each process's steps, by mode. All take the same number."""
    end = time.monotonic() + seconds
    times = [[] for _ in jobs]
    while not times[0] or time.monotonic() < end:
        for index in random.sample(range(len(jobs)), len(jobs)):
            times[index] += ask(jobs[index], work, STEPS_IN_A_TURN)
    scores = {}
    for job, own in zip(jobs, times, strict=True):
        scores.setdefault(job.mode, []).append(statistics.quantiles(own, n=4)[0])
    print(f"{work}, {len(times[0])} steps each. Lower quartiles, in ms:")
    for mode, own in scores.items():
        print(f"  {mode}:", *(f"{1e3 * score:.2f}" for score in sorted(own)), flush=True)
    return scores


def added(scores, mode, base):
    """As a share of an untraced step, with its standard error."""
    step = statistics.fmean(scores["untraced"])
    variance = sum(statistics.variance(scores[one]) / len(scores[one]) for one in (mode, base))
    difference = statistics.fmean(scores[mode]) - statistics.fmean(scores[base])
    return difference / step, math.sqrt(variance) / step


def added_by_a_stretch(watched, between):
    """Each process is compared with itself, which leaves out how much processes differ."""
    changes = {
        mode: [first - later for first, later in zip(watched[mode], between[mode], strict=True)]
        for mode in ("traced", "uses off")
    }
    return added(changes | {"untraced": between["untraced"]}, "traced", "uses off")


def print_results(work, watched, between, launches):
    share = MOST_WATCHED / launches * statistics.fmean(between["untraced"]) / 600
    print(f"{work}: {launches} launches a step, so at most {share:.1%} of ten minutes is watched")
    others = [(mode, "untraced") for mode in between if mode.endswith(".so")]
    for mode, base in PAIRS + others:
        first, later = added(watched, mode, base), added(between, mode, base)
        whole = [share * one + (1 - share) * other for one, other in zip(first, later, strict=True)]
        parts = {"while watched": first, "between": later, "over ten minutes": whole}
        figures = (f"{name} {mean:+.2%} ± {error:.2%}" for name, (mean, error) in parts.items())
        print(f"  {mode} against {base}:", "; ".join(figures))
    mean, error = added_by_a_stretch(watched, between)
    print(f"  watched stretches: {mean:+.2%} ± {error:.2%} while they last;", end=" ")
    print(f"over ten minutes {share * mean:+.2%} ± {share * error:.2%}")


def watched_in(jobs):
    folder = next(job.folder for job in jobs if job.mode == "traced")
    done = subprocess.run([VRAMTAP, "report", folder, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["processes"][0]["devices"][0]["watched"]


def measure(jobs, works, seconds):
    for work in works:
        ask_all(jobs, work, 2 * STEPS_IN_A_TURN)  # also starts the threads and the collectors
    pin(jobs, ALL_CORES[-2:])
    watched = [take_turns(jobs, work, seconds / 6) for work in works]
    assert watched_in(jobs)["whole"], "the first stretch ended early: give fewer seconds"
    pin(jobs, ALL_CORES)
    ask_all([job for job in jobs if job.watches], "launch")
    pin(jobs, ALL_CORES[-2:])
    between = [take_turns(jobs, work, seconds * 5 / 6) for work in works]
    after = watched_in(jobs)
    assert (after["whole"], after["stretches"]) == (False, 1), "a second stretch began"
    for work, first, later in zip(works, watched, between, strict=True):
        print_results(work, first, later, ask(jobs[0], work, "count"))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("works", nargs="+", choices=["llama", "generate", "resnext"])
    parser.add_argument("--each", type=int, default=4, help="processes in each mode but the peer's")
    parser.add_argument("--seconds", type=float, default=120, help="for each work")
    parser.add_argument("--library", type=os.path.abspath, action="append", default=[])
    options = parser.parse_args()
    modes = ["untraced", "traced", "uses off", *options.library] * options.each + ["peer"] * 4
    os.environ["PYTHONHASHSEED"] = "0"  # one cause less for processes to differ
    with tempfile.TemporaryDirectory() as parent:
        jobs = [start(mode, Path(parent) / str(number)) for number, mode in enumerate(modes)]
        try:
            measure(jobs, options.works, options.seconds)
        finally:
            for job in jobs:
                job.process.kill()
            for job in jobs:
                job.process.communicate()  # the collector holds stderr, so this waits for it too


if __name__ == "__main__":
    main()
