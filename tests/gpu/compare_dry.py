"""Compares dry runs with runs on a real card, for the table in docs/predictions.md.

compare_dry.py real FOLDER [PATTERN]        runs the programs on the GPU
compare_dry.py dry FOLDER CARD [PATTERN]    runs them dry
compare_dry.py table FOLDER                 prints the table; fails if a miss is silent
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dry_jobs import JOBS
from gpu_jobs import MIB, VRAMTAP


def folder_of(root, side, job):
    return root / side / re.sub(r"\W+", "-", job.title)


def run_one(root, side, options, job):
    folder = folder_of(root, side, job)
    shutil.rmtree(folder, ignore_errors=True)
    command = [VRAMTAP, "run", *options, "-o", folder, sys.executable, *job.arguments]
    variables = os.environ | {"OMP_NUM_THREADS": "1"} | job.variables
    start = time.monotonic()
    done = subprocess.run(
        ["timeout", "300", *command],
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "output.txt").write_bytes(done.stdout)
    print(f"{job.title}: status {done.returncode}, {time.monotonic() - start:.0f} s", flush=True)


def run_all(root, side, options, pattern=""):
    jobs = [job for job in JOBS if re.search(pattern, job.title)]
    alone = [job for job in jobs if job.alone and side == "real"]
    with ThreadPoolExecutor(min(os.cpu_count(), 12 if side == "real" else 16)) as pool:
        shared = (job for job in jobs if job not in alone)
        list(pool.map(lambda job: run_one(root, side, options, job), shared))
    for job in alone:
        run_one(root, side, options, job)


def devices_in(folder):
    """For each process and device: the report's and `fit`'s view of it, neediest first."""

    def read(command):
        done = subprocess.run([VRAMTAP, command, "--json", folder], capture_output=True)
        return json.loads(done.stdout or "{}")

    needs = {(one["pid"], one["uuid"]): one["required"] for one in read("fit").get("devices", [])}
    found = [
        device | {"required": needs[process["pid"], device["uuid"]], "process": process}
        for process in read("report").get("processes", [])
        for device in process["devices"]
        if process["rank"] in (None, 0) and (process["pid"], device["uuid"]) in needs
    ]
    return sorted(found, key=lambda device: -device["reserved"]["peak"])


def is_inside(value, ends):
    return ends["at_least"] <= value and (ends["at_most"] is None or value <= ends["at_most"])


def reason_for(real, dry):
    """What the dry report says that covers a miss. None if the miss is silent."""
    facts = dry["process"]["dry"]
    if facts["unmodelled"]:
        return "not modelled: " + ", ".join(facts["unmodelled"])
    if is_inside(real["allocated"]["peak"], dry["ranges"]["allocated"]) and is_inside(
        real["required"]["bytes"], dry["required"]
    ):
        return "in range: " + ", ".join(facts["estimated"])
    if facts["stopped"]:
        return "stopped early"
    if any(guess["what"] == "size" for guess in facts["guessed"]):
        return "guessed size"
    return None


def row_for(root, job):
    sides = [devices_in(folder_of(root, side, job)) for side in ("real", "dry")]
    if not all(sides):
        return [job.title, "", "", "", "", None]
    real, dry = (side[0] for side in sides)
    cells, is_close = [job.title], True
    for figure, key, allowed in (("allocated", "peak", 0.01), ("required", "bytes", 0.03)):
        truth = real[figure][key]
        error = (dry[figure][key] - truth) / max(truth, 1)
        is_close &= abs(error) <= allowed
        cells += [f"{truth / MIB:.0f}", f"{error:+.1%}".replace("-0.0", "0").replace("+0.0", "0")]
    return [*cells, "" if is_close else reason_for(real, dry)]


def print_table(root, pattern=""):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = (job for job in JOBS if re.search(pattern, job.title))
        rows = list(pool.map(lambda job: row_for(root, job), jobs))
    print("| program | allocated, MiB | error | required, MiB | error | the report's reason |")
    print("|---|--:|--:|--:|--:|---|")
    for row in rows:
        print("|", " | ".join("SILENT MISS" if cell is None else cell for cell in row), "|")
    return not any(row[-1] is None for row in rows)


def main():
    action, root, *rest = sys.argv[1:]
    if action == "real":
        run_all(Path(root), "real", [], *rest)
    elif action == "dry":
        run_all(Path(root), "dry", ["--dry", "--gpu", rest[0]], *rest[1:])
    elif action != "table":
        sys.exit(__doc__)
    elif not print_table(Path(root), *rest):
        sys.exit("A dry run missed, and its report did not say why.")


if __name__ == "__main__":
    main()
