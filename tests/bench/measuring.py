"""What the benchmarks share."""

import os
import random
import statistics
import subprocess
import time
from pathlib import Path

BUILD = Path(os.environ.get("VRAMTAP_BUILD", Path(__file__).parents[2] / "build")).resolve()
LIBRARY = BUILD / "stage/lib/libvramtap.so"
VRAMTAP = BUILD / "stage/bin/vramtap"


def traced(folder, **variables):
    return os.environ | {"LD_PRELOAD": str(LIBRARY), "VRAMTAP_OUT": str(folder)} | variables


def median_text(values, unit="", digits=2, sign=""):
    """The median, and its 95% interval by the bootstrap."""
    choose = random.Random(0)
    medians = sorted(statistics.median(choose.choices(values, k=len(values))) for _ in range(1000))
    middle, low, high = (
        f"{value:{sign}.{digits}f}"
        for value in (statistics.median(values), medians[25], medians[974])
    )
    return f"{middle}{unit} ({low} to {high})"


def status_mib(pid, key):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{key}:")[1].split()[0]) / 1024


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def collector_of(folder):
    ending = f"vramtap-collector\0{folder}\0".encode()
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if file.read_bytes().endswith(ending):
                return int(file.parent.name)
        except OSError:
            continue
    raise LookupError(f"no collector writes to {folder}")


def idle_percent(pid, seconds=3):
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


def timed(command, **options):
    """Seconds, and the peak of resident MiB, which is never below this process's own."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def cost(*arguments):
    """Of one vramtap command. Its peak of resident memory is never below this process's own."""
    start = time.monotonic()
    process = subprocess.Popen([VRAMTAP, *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, arguments
    seconds, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB"
