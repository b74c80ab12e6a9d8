"""One report for a run of many ranks."""

import re

import pytest
from e2e_harness import MIB, OVERHEAD, lines, namespace, only, shell, uuid_of

ONE_SCREEN = 50


def start_rank(machine, rank, host=None, **variables):
    command = shell()
    if host:
        command = [*namespace("--uts"), "sh", "-c", f'hostname {host} && exec "$@"', "sh", *command]
    return machine.start_traced(command, RANK=rank, **variables)


def test_peaks_on_a_shared_card_are_aligned_in_time_and_shared_memory_counts_once(machine):
    first, second = (start_rank(machine, rank) for rank in (0, 1))
    first.do("context 0", "alloc kept 100M", "ipc-export handle kept", "alloc a 700M", "free a")
    second.do("context 0", "ipc-open shared handle", "alloc b 500M")
    first.do("alloc c 300M", "free c")
    second.do("ipc-close shared")
    assert second.finish().status == 0
    first.do("alloc d 750M")
    assert first.finish().status == 0
    gpu = only(machine.report()["gpus"])
    assert (gpu["allocated"], gpu["reserved"], gpu["bound"]) == (900 * MIB, 900 * MIB, "exact")
    assert gpu["footprint"] == 900 * MIB + 2 * OVERHEAD
    assert "2 processes  allocated 900 MiB" in machine.text()
    assert "at most: allocated 1.32 GiB" in machine.text("--brief")


@pytest.fixture(scope="module")
def cluster(new_machine):
    """Three hosts of 8 devices. Rank 13 holds more, rank 18 fails first, and 23 never starts."""
    machine = new_machine()
    jobs = []
    for rank in range(23):
        state = machine.root / f"gpus{rank // 8}"
        state.mkdir(exist_ok=True)
        variables = {"WORLD_SIZE": 24, "SIM_DEVICES": 8, "SIM_STATE": state}
        jobs.append(start_rank(machine, rank, f"node{rank // 8}", **variables))
        jobs[-1].do(f"context {rank % 8}", "alloc a 1000M")
    jobs[13].do("pitch extra 1M 400")
    jobs[18].do("alloc huge 8G")
    for job in jobs:
        job.finish(lines("exit 1") if job in (jobs[2], jobs[18]) else "")
    return machine


def test_devices_are_told_apart_by_host_and_uuid(cluster):
    found = [(gpu["host"], gpu["uuid"]) for gpu in cluster.report()["gpus"]]
    assert found == [(f"node{rank // 8}", uuid_of(rank % 8)) for rank in range(23)]


def test_the_rank_that_stands_out_is_named_with_its_site(cluster):
    outlier = cluster.report()["ranks"]["outlier"]
    assert (outlier["rank"], outlier["excess"]) == (13, 400 * MIB)
    assert "Stands out: rank 13 on node1 allocated 400 MiB more" in cluster.text()


def test_the_first_to_fail_is_the_first_to_run_out_not_the_first_to_end(cluster):
    failure = cluster.report()["ranks"]["first_failure"]
    assert (failure["rank"], failure["oom"]) == (18, True)
    assert "First to fail: rank 18 on node2, out of memory" in cluster.text()
    assert "Out of memory at" in cluster.text()


@pytest.mark.parametrize(("title", "has_failed"), [("ray::Trainer", False), ("trainer", True)])
def test_a_killed_process_has_failed_unless_it_is_a_worker_of_ray(machine, title, has_failed):
    titled = ["bash", "-c", 'exec -a "$0" "$@"', title, *shell()]
    for end in ("exit 0", "kill"):
        machine.traced(titled, lines("context 0", "alloc a 1M", end))
    assert ("First to fail" in machine.text()) == has_failed


def test_a_missing_rank_is_said_unless_it_was_not_asked_for(cluster):
    assert cluster.report()["ranks"]["missing"] == [[23, 23]]
    assert "1 rank is missing (23)" in cluster.text()
    assert "missing" not in cluster.text("--rank", "3") + cluster.text(run=cluster.traces()[0])


def test_a_few_ranks_have_a_row_for_each_device_and_equal_ones_do_not_stand_out(machine):
    for rank in range(4):
        script = lines(f"context {rank}", "alloc a 100M", f"context {rank + 4}", "alloc b 10M")
        start_rank(machine, rank, SIM_DEVICES=8).finish(script)
    rows = re.findall(r"^ +(\d) +\S+ +\d+ +(\d) +[\d.]+ MiB", machine.text(), re.MULTILINE)
    assert rows == [(str(rank), str(rank + more)) for rank in range(4) for more in (0, 4)]
    assert machine.report()["ranks"] == {
        "count": 4,
        "world_size": None,
        "missing": [],
        "first_failure": None,
        "outlier": None,
    }


def test_a_thousand_ranks_take_one_screen(machine):
    jobs = []
    for rank in set(range(1024)) - set(range(512, 520)):
        job = start_rank(machine, rank, WORLD_SIZE=1024, SIM_STATE=None, VRAMTAP_STACKS="none")
        size = "9G" if rank == 700 else f"{200 if rank == 77 else 100}M"
        job.process.stdin.write(
            lines("context 0", f"alloc a {size}", f"exit {int(rank == 700)}").encode()
        )
        jobs.append(job)
        if len(jobs) > 16:
            jobs.pop(0).finish()
    for job in jobs:
        job.finish()
    text = machine.text()
    assert len(text.splitlines()) <= ONE_SCREEN
    for words in ("8 ranks are missing (512-519)", "fail: rank 700", "Stands out: rank 77 "):
        assert words in text
