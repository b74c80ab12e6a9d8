"""The collector and the report under a flood of events. Needs no GPU: scripts/build.sh --tests."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import (
    BUILD,
    VRAMTAP,
    collector_of,
    cpu_seconds,
    median_text,
    status_mib,
    timed,
    traced,
)


def without_end(trace, copy):
    """As a killed collector leaves it: without the closing summary and the index."""
    with trace.open("rb") as source, copy.open("wb") as target:
        target.write(source.read(12))
        held = b""
        while (header := source.read(16))[0] != 4:
            target.write(held)
            held = header + source.read(int.from_bytes(header[4:8], "little"))


def flood(scratch, events, kind):
    folder = scratch / f"{kind}-{events}"
    variables = traced(folder, LD_LIBRARY_PATH=str(BUILD / "sim"), VRAMTAP_QUIET="1")
    command = [BUILD / "e2e/flood", str(events), kind]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, **pipes) as job:
        job.stdout.readline()
        time.sleep(0.3)
        collector = collector_of(folder)
        rate, memory = events / cpu_seconds(collector) / 1e6, status_mib(collector, "VmHWM")
        job.communicate()
    (trace,) = folder.glob("*.vtrace")
    cost = 2 * trace.stat().st_size / events
    print(f"{events // 10**6} million events, {kind}: {cost:.2f} B an allocation")
    print(f"  collector: {rate:.1f} million a second of CPU, {memory:.0f} MiB")
    without_end(trace, scratch / "unclosed.vtrace")
    for name, path in (("closed", trace), ("unclosed", scratch / "unclosed.vtrace")):
        runs = [timed([VRAMTAP, "report", path]) for _ in range(3)]
        seconds, memory = sorted(runs)[1]
        rate = events / seconds / 1e6
        print(f"  report, {name}: {seconds:.2f} s, {rate:.0f} million a second, {memory:.0f} MiB")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for events, kind in ((10**7, "steady"), (10**8, "steady"), (10**7, "ragged")):
            flood(scratch, events, kind)
        added = [
            1e3 * (timed(["true"], env=traced(scratch))[0] - timed(["true"], env=os.environ)[0])
            for _ in range(300)
        ]
        print("added to a process that never uses CUDA:", median_text(added, " ms"))


if __name__ == "__main__":
    main()
