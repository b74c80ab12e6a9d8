"""Millions of events, and the view of a job that is still running."""

import csv
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import time

import diff_runs
from e2e_harness import GIB, MIB, PATIENCE, PROGRAMS, functions, only, shell, wait_until
from trace_chunks import EVENTS, KEYFRAME, SUMMARY, chunks_of

FLOOD = PROGRAMS / "flood"


def without_summaries(data):
    return data[:12] + b"".join(chunk for chunk in chunks_of(data) if chunk[0] != SUMMARY)


def check_peak(device):
    assert device["allocated"]["peak"] == 4 * GIB
    assert "early_peak" in functions(only(device["sites"]))


def test_the_size_limit_holds_and_an_early_peak_keeps_its_stack(machine):
    machine.succeed([FLOOD, "10000000", "ragged"], VRAMTAP_MAX_SIZE="1M")
    assert MIB / 4 < only(machine.traces()).stat().st_size <= MIB
    assert machine.process()["thinned"]
    assert (machine.device()["allocations"], machine.device()["frees"]) == (5_000_001,) * 2
    check_peak(machine.device())
    assert list(machine.out.iterdir()) == machine.traces()


CHURN = "repeat 30000 quiet alloc x $i1 ; quiet free x"
SMALL = {"VRAMTAP_MAX_SIZE": "64K"}


def exported_blocks(machine):
    table = machine.vramtap("export", machine.out, "--format", "csv", "-o", "-").stdout
    return list(csv.DictReader(table.splitlines()))


def test_a_full_trace_keeps_the_first_events_and_the_last_and_all_that_is_alive(machine):
    first, last = ["alloc a 1G", "free a", "alloc b 2G"], ["free d", "alloc e 5G", "free e"]
    middle = ["alloc c 3G", "free c", "alloc d 4G", "free b"]
    machine.play(*first, CHURN, *middle, CHURN, CHURN, *last, **SMALL)
    assert only(machine.traces()).stat().st_size <= 64 << 10
    assert "were counted but not kept" in " ".join(machine.text().split())
    sizes = [int(row["bytes"]) for row in exported_blocks(machine)]
    assert sorted(size // GIB for size in sizes if size >= GIB) == [1, 2, 4, 5]


def test_an_instant_whose_events_were_left_out_is_refused(machine):
    source = """
        for epoch in range(40):
            allocate(100 << 20)
            mark(f"epoch{epoch}")
            for size in range(2000):
                cuda.cuMemFree_v2(allocate(1 + size * size % 9973))
            mark("epoch")
    """
    diff_runs.job(machine, source, **SMALL)
    assert machine.process()["thinned"]
    assert machine.device("--at", "mark:epoch")["at"]["allocated"] == 40 * 100 * MIB
    assert machine.device("--at", "mark:epoch0")["at"]["allocated"] == 100 * MIB
    heading, first_row = machine.text("--at", "mark:epoch").split("Alive at")[1].splitlines()[:2]
    assert heading.endswith(", all in the category retained")
    assert " 40× " in first_row
    refused = machine.vramtap("report", machine.out, "--at", "mark:epoch15")
    assert refused.status == 2
    assert "--max-size" in refused.stderr
    start, end = re.search(r"from (\S+s) to (\S+s)\.", " ".join(refused.stderr.split())).groups()
    for kept in (f"{float(start[:-1]) - 0.001:.3f}s", end):
        assert machine.vramtap("report", machine.out, "--at", kept).status == 0


def test_a_leak_from_the_middle_on_is_named_though_the_middle_is_left_out(machine):
    assert machine.traced([FLOOD, "3000000", "leaky"], VRAMTAP_MAX_SIZE="2M").status == 1
    assert machine.process()["thinned"]
    leak = only([one for one in machine.process()["findings"] if "growth" in one["kind"]])
    assert "leak" in functions(leak)


def test_an_oom_just_before_a_kill_is_read_from_the_last_keyframe(machine):
    job = machine.start_traced(shell(), **SMALL)
    job.do("context 0", "alloc a 1G", CHURN, CHURN, "alloc b 2G", "alloc c 900G")
    wait_until(lambda: machine.process()["failures"])
    os.kill(machine.collector(), signal.SIGKILL)
    job.kill()
    for live in machine.out.glob(".*.live"):
        live.unlink()
    process = machine.process()
    device = only(process["devices"])
    assert process["thinned"]
    assert only(process["failures"])["bytes"] == 900 * GIB
    assert (device["allocations"], device["frees"]) == (60_002, 60_000)
    assert device["allocated"]["peak"] == 3 * GIB
    at_oom = only(machine.process("--at", "oom")["devices"])["sites"]
    assert sum(site["bytes"] for site in at_oom) == 3 * GIB


def test_a_disk_that_stalls_loses_no_event(machine):
    job = machine.start_traced(shell())
    job.do("context 0")
    trace = only(machine.traces())
    # Opening a pipe waits for its reader, and the live file's draft has a known name.
    pipe = machine.out / f".{trace.stem}.live.new"
    os.mkfifo(pipe)
    job.do("alloc a 1G", "sleep 1500")
    stalled_at = trace.stat().st_size
    job.do("repeat 100000 quiet alloc x 1000 ; quiet free x")  # more than the ring holds
    assert trace.stat().st_size == stalled_at
    pipe.read_bytes()
    job.finish()
    assert machine.process()["lost_events"] == 0
    assert machine.device()["allocations"] == 100_001


def test_top_stays_current_with_very_many_live_blocks(machine):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc a 1M")
    wait_until(lambda: list(machine.out.glob(".*.live")))
    job.do("repeat 101000 quiet alloc x 512", "alloc b 4G")
    wait_until(lambda: "4.05 GiB" in machine.vramtap("top", machine.out).stdout, 0.3)


def test_check_can_follow_a_job_and_fails_while_it_still_runs(machine):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc a 1G")
    command = [machine.cli, "check", machine.out, "--wait", "--max-allocated"]
    strict, lenient = machine.start([*command, "2GiB"]), machine.start([*command, "4GiB"])
    job.do("sleep 500", "alloc b 2G")
    assert strict.finish().status == 1
    assert machine.vramtap("check", machine.out, "--max-allocated", "2GiB").status == 1
    job.finish()
    assert lenient.finish().status == 0


def test_check_waits_for_a_later_process_of_the_same_command(machine):
    first, second = (
        f"printf 'context 0\\nalloc a {size}\\n' | {shlex.join(map(str, shell()))}"
        for size in ("1G", "5G")
    )
    run = machine.start(
        [machine.cli, "run", "-o", "both", "sh", "-c", f"{first}; read go; {second}"]
    )
    run.read_line()
    check = machine.start([machine.cli, "check", "both", "--wait", "--max-allocated", "2GiB"])
    wait_until(lambda: machine.process(run="both")["complete"])
    time.sleep(0.6)  # for a check that does not wait, to end
    assert run.finish("go\n").status == 0
    assert check.finish().status == 1


def test_a_thinned_trace_that_is_cut_before_its_summary_does_not_run_across_the_gap(machine):
    machine.play("alloc a 4G", CHURN, "free a", CHURN, CHURN, "alloc b 1G", **SMALL)
    trace = only(machine.traces())
    trace.write_bytes(without_summaries(trace.read_bytes()))
    process = machine.process()
    assert process["thinned"]
    assert only(process["devices"])["allocated"]["current"] == GIB


def test_an_oom_is_caught_though_only_the_events_after_the_last_summary_show_it(machine):
    job = machine.start_traced(shell(), **SMALL)
    job.do("context 0", CHURN, CHURN, "alloc a 1G", "alloc c 900G")
    live = machine.out / f".{only(machine.traces()).stem}.live"
    wait_until(
        lambda: live.exists() and "Out of memory" in machine.vramtap("top", machine.out).stdout
    )
    earlier = live.read_bytes()
    job.do("repeat 300 quiet alloc y 1M")
    wait_until(lambda: only(machine.process()["devices"])["allocations"] == 60_301)
    time.sleep(0.3)  # the live file may be ahead of the events
    os.kill(machine.collector(), signal.SIGKILL)
    job.kill()
    live.write_bytes(earlier)
    assert only(machine.process()["failures"])["outcome"] == "caught"


def test_a_block_with_a_slow_rhythm_is_not_dead_to_a_reader_that_starts_at_a_keyframe(machine):
    steps = "repeat 12000 quiet alloc x $i1 ; quiet kernel x ; quiet kernel w ; quiet free x"
    job = machine.start_traced(shell(), VRAMTAP_MAX_SIZE="600K")
    job.do("context 0", "alloc w 100M", "alloc table 1000M", *["kernel table", steps] * 4)
    job.do("kernel table", steps.replace("12000", "300"), "alloc big 1G", "kernel big")
    assert job.finish("exit 1\n").status == 1
    assert KEYFRAME in (chunk[0] for chunk in chunks_of(only(machine.traces()).read_bytes()))
    peak_time = machine.device()["allocated"]["peak_time"]
    sites = machine.device("--at", f"{peak_time:.6f}s")["sites"]
    assert sum(site["dead"] or 0 for site in sites) == 0


def test_the_size_limit_holds_for_a_job_that_asks_for_many_reports(machine):
    source = """
        import ctypes
        for size in range(1500):
            allocate(1 + size * size % 99991)
        ask, reply = ctypes.CDLL(None).vramtap_ask, ctypes.create_string_buffer(512)
        for _ in range(100):
            ask(ctypes.c_uint64(0), 4, reply, ctypes.c_size_t(512))  # 4 wants the trace readable
    """
    diff_runs.job(machine, source, VRAMTAP_MAX_SIZE="512K")
    diff_runs.job(machine, source, VRAMTAP_OUT="unlimited")
    unlimited = only(list((machine.folder / "unlimited").glob("*.vtrace")))
    assert only(machine.traces()).stat().st_size <= MIB / 2 < unlimited.stat().st_size


def test_repeated_steps_are_stored_once_and_read_back_whole(machine):
    machine.succeed([FLOOD, "1000000", "steady"])
    trace = only(machine.traces())
    assert trace.stat().st_size < 2 * 500_000
    closed = machine.device()
    # Without its summaries, the figures can only come from the events.
    trace.write_bytes(without_summaries(trace.read_bytes()))
    replayed = only(machine.process()["devices"])
    for key in ("allocations", "frees", "allocated", "sites"):
        assert replayed[key] == closed[key]


def test_a_thinned_trace_whose_collector_is_killed_has_its_latest_figures(machine):
    job = machine.start_traced([FLOOD, "2000000", "ragged"], VRAMTAP_MAX_SIZE="100K")
    job.read_line()
    wait_until(lambda: only(machine.process()["devices"])["frees"] == 1_000_001)
    os.kill(machine.collector(), signal.SIGKILL)
    job.kill()
    device = only(machine.process()["devices"])
    assert device["frees"] == 1_000_001
    check_peak(device)


def test_top_shows_what_is_alive_now_and_follows_the_job(machine):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc a 700M", "free a", "alloc b 300M")

    def shows(text):
        return text in machine.vramtap("top", machine.out).stdout.partition("Alive now")[2]

    wait_until(lambda: shows("300 MiB"))
    job.do("free b", "alloc c 123M")
    wait_until(lambda: shows("123 MiB"))
    assert "700 MiB" in machine.vramtap("top").stdout


def test_top_reads_no_events(machine):
    job = machine.start_traced([FLOOD, "200000", "steady"])
    job.read_line()
    wait_until(lambda: list(machine.out.glob(".*.live")))
    os.kill(collector := machine.collector(), signal.SIGSTOP)
    try:
        with only(machine.traces()).open("r+b") as trace:
            offset = 12
            while header := os.pread(trace.fileno(), 16, offset):
                if header[0] == EVENTS:
                    os.pwrite(trace.fileno(), b"spoilt", offset + 16)
                offset += 16 + int.from_bytes(header[4:8], "little")
        assert "4.00 GiB" in machine.vramtap("top", machine.out).stdout
        assert not json.loads(machine.text("--json"))["processes"][0]["devices"]
    finally:
        os.kill(collector, signal.SIGCONT)


def test_on_a_terminal_top_draws_again_until_the_job_ends(machine):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc a 300M")
    ours, theirs = pty.openpty()
    with subprocess.Popen([machine.cli, "top", machine.out], stdout=theirs) as top:
        os.close(theirs)
        seen = b""
        while b"running" not in seen:
            seen += os.read(ours, 65536)
        job.finish()
        while b"exit 0" not in seen:
            seen += os.read(ours, 65536)
        assert top.wait(PATIENCE) == 0
    os.close(ours)
    assert seen.count(b"\x1b[H") >= 2
