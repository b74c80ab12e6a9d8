"""Each export, read by its real reader, on traces from a real GPU."""

import collections
import csv
import importlib.util
import pickle
import pickletools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from e2e_harness import MIB, PYTHON, SOURCES, lines, only, shell
from odd_job import FORMULA, MARKUP, trace_odd_job
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import CounterDescriptor, Trace, TrackEvent

sys.path.append(str(Path(__file__).parents[1] / "torch"))
import torch_wheels  # noqa: E402

KEPT = Path(__file__).parents[1] / "fixtures/format-1"
RUNS = [
    "llama-lora-after_backward",
    "pinned_segment-oom",
    "graph_pools-faulty",
    "jax",
    "jax-stripped",
    "cupy-threads",
    "sleeping-server",
    "no-pools",
]
each_run = pytest.mark.parametrize("run", [KEPT / name for name in RUNS], ids=RUNS)
FORMATS = ["torch", "perfetto", "pprof", "csv"]


def export(machine, run, form, *options):
    result = machine.vramtap("export", run, "--format", form, "-o", "exported", *options)
    assert (result.status, result.stdout) == (0, ""), result.stderr
    return machine.folder / "exported"


@pytest.fixture(scope="module")
def memory_viz():
    try:
        folder = torch_wheels.fetch(torch_wheels.DEFAULT_VERSIONS[-1])
    except torch_wheels.Unavailable as error:
        pytest.skip(str(error))
    spec = importlib.util.spec_from_file_location("memory_viz", folder / "cuda/_memory_viz.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module._format_size = str  # it would round
    return module


@each_run
def test_pytorchs_reader_gives_our_peak(machine, memory_viz, run):
    data = export(machine, run, "torch").read_bytes()
    snapshot = pickle.loads(data)
    device = machine.device(run=run)
    # It writes the run as a program, in which a block is a slice of a segment.
    level = peak = 0
    for line in memory_viz.trace(snapshot).splitlines():
        if taken := re.fullmatch(r"\w+ = \w+\[\d+:(\d+)\]", line):
            peak = max(peak, level := level + int(taken[1]))
        elif freed := re.fullmatch(r"del \w+ # (\d+)", line):
            level -= int(freed[1])
    assert (peak, level) == (device["allocated"]["peak"], device["allocated"]["current"])
    # This one insists that the blocks tile their segments.
    assert f"total_reserved: {device['reserved']['current']}\n" in memory_viz.segsum(snapshot)
    assert sum(segment["allocated_size"] for segment in snapshot["segments"]) == level
    known_to_the_web_viewer = "PROTO STOP MARK EMPTY_DICT SETITEMS EMPTY_LIST APPEND TUPLE2 BININT "
    known_to_the_web_viewer += "LONG1 BINUNICODE NEWTRUE NEWFALSE LONG_BINPUT BINGET LONG_BINGET"
    assert {op.name for op, _, _ in pickletools.genops(data)} <= set(
        known_to_the_web_viewer.split()
    )


def test_a_snapshot_has_the_oom_and_its_line(machine):
    run = KEPT / "conv_net-oom"
    events = only(pickle.loads(export(machine, run, "torch").read_bytes())["device_traces"])
    oom = only([event for event in events if event["action"] == "oom"])
    verdict = machine.process(run=run)["findings"][0]
    assert (oom["size"], oom["device_free"]) == (verdict["bytes"], verdict["account"]["free"])
    assert oom["frames"][-1]["line"] == verdict["user_frame"]["line"]


def test_a_snapshots_events_name_their_private_pool(machine):
    snapshot = pickle.loads(export(machine, KEPT / "graph_pools-faulty", "torch").read_bytes())
    pools = {}
    for event in only(snapshot["device_traces"]):
        if event["action"] == "segment_alloc":
            pools[event["addr"], event["addr"] + event["size"]] = event["pool_id"]
        elif event["action"] == "alloc":
            inside = [pool for (start, end), pool in pools.items() if start <= event["addr"] < end]
            assert event["pool_id"] == inside[-1]
    sites = machine.device(run=KEPT / "graph_pools-faulty")["sites"]
    known = {tuple(pool) for site in sites for pool in site["private_pools"]}
    assert known and known <= set(pools.values())


def perfetto_tracks(file):
    """By process and name, the events of each track."""
    tracks, events = {}, collections.defaultdict(list)
    for packet in Trace.FromString(file.read_bytes()).packet:
        assert packet.trusted_packet_sequence_id != 0
        if packet.HasField("track_descriptor"):
            assert (
                tracks.setdefault(packet.track_descriptor.uuid, packet.track_descriptor).uuid != 0
            )
        else:
            track = tracks[packet.track_event.track_uuid]
            is_counter = packet.track_event.type == TrackEvent.TYPE_COUNTER
            assert is_counter == (track.counter.unit == CounterDescriptor.UNIT_SIZE_BYTES)
            events[tracks[track.parent_uuid].process.pid, track.name].append(packet)
    return events


@pytest.mark.parametrize("run", ["llama-lora-after_backward", "conv_net-oom", "two-ranks", "jax"])
def test_perfettos_own_definitions_give_our_peaks(machine, run):
    tracks = perfetto_tracks(export(machine, KEPT / run, "perfetto"))
    for process in machine.processes(run=KEPT / run):
        for name in ("allocated", "reserved", "footprint"):
            values = [
                one.track_event.counter_value for one in tracks[process["pid"], f"GPU 0 {name}"]
            ]
            assert max(values) == only(process["devices"])[name]["peak"]
        assert (process["pid"], "GPU 0 dead") not in tracks  # these have no uses
        names = [one.track_event.name for one in tracks[process["pid"], "GPU 0 events"]]
        assert any(name.startswith("Out of memory") for name in names) == run.endswith("oom")


needs_go = pytest.mark.skipif(
    not shutil.which("go"), reason="go, which has pprof, is not installed"
)


def pprof(file, *options):
    command = ["go", "tool", "pprof", "-unit=B", "-nodefraction=0", *options, file]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@needs_go
@pytest.mark.parametrize("run", ["llama-lora-after_backward", "no-pools"])
def test_pprof_gives_our_peak_and_our_categories(machine, run):
    file = export(machine, KEPT / run, "pprof")
    device = machine.device(run=KEPT / run)
    assert f" of {device['allocated']['peak']}B total" in pprof(file, "-top")
    assert "[module]" in pprof(file, "-top")
    workspace = sum(site["bytes"] for site in device["sites"] if site["category"] == "workspace")
    assert f"accounting for {workspace}B," in pprof(file, "-top", "-tagfocus=category=workspace")


@each_run
def test_duckdb_gives_our_peak_from_the_rows(machine, run):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.read_csv(str(export(machine, run, "csv")), dtype={"died_order": "BIGINT"}).create(
        "blocks"
    )
    (peak, order) = (
        database.sql("""
        with changes as (select born_order as turn, bytes from blocks
                         union all select died_order, -bytes from blocks where died_order > 0)
        select sum(bytes) over (order by turn) as level, turn from changes order by level desc, turn
    """)
        .limit(1)
        .fetchall()[0]
    )
    alive = database.sql(f"""
        select category, sum(bytes) from blocks
        where born_order <= {order} and coalesce(died_order > {order}, true) group by category
    """).fetchall()
    device = machine.device(run=run)
    expected = collections.Counter()
    for site in device["sites"]:
        expected[site["category"]] += site["bytes"]
    assert (peak, dict(alive)) == (device["allocated"]["peak"], expected)


# Of the blocks at the peak, that of 64 MiB is dead, and that of 1 MiB is never seen in use.
USING = """\
from driver import allocate, free, kernel, use_cuda
use_cuda()
launch = kernel(0x1000, [8])
early, kept, unseen = allocate(64 << 20), allocate(32 << 20), allocate(1 << 20)
launch(early)
late = allocate(128 << 20)
launch(late)
launch(kept)
free(early)
free(late)
"""
LAST_LINES = {64 * MIB: 5, 128 * MIB: 7, 32 * MIB: 8}


def trace_uses(machine):
    (machine.folder / "using.py").write_text(USING)
    machine.succeed([*PYTHON, "using.py"], PYTHONPATH=str(SOURCES))


def test_the_rows_and_the_snapshot_have_each_last_use_that_is_known(machine, memory_viz):
    trace_uses(machine)
    with export(machine, machine.out, "csv").open(newline="") as file:
        rows = {int(row["bytes"]): row for row in csv.DictReader(file)}
    assert [rows[MIB][name] for name in ("last_use", "last_use_file", "last_use_line")] == [""] * 3
    assert float(rows[64 * MIB]["born"]) < float(rows[64 * MIB]["last_use"])
    assert float(rows[64 * MIB]["last_use"]) < float(rows[128 * MIB]["born"])

    snapshot = pickle.loads(export(machine, machine.out, "torch").read_bytes())
    assert memory_viz.trace(snapshot) and memory_viz.segsum(snapshot)
    ends = [one for one in only(snapshot["device_traces"]) if one["action"] == "free_requested"]
    ends += [block for segment in snapshot["segments"] for block in segment["blocks"]]
    blocks = {block["size"]: block for block in ends}
    assert not {"last_use_us", "last_use_frames"} & set(blocks[MIB])
    assert blocks[64 * MIB]["last_use_us"] < blocks[64 * MIB]["time_us"]
    for size, line in LAST_LINES.items():
        assert rows[size]["last_use_line"] and rows[size]["last_use_file"].endswith(".py")
        assert blocks[size]["last_use_frames"][-1]["line"] == line


@needs_go
def test_pprof_has_the_dead_bytes_but_opens_on_all(machine):
    trace_uses(machine)
    file = export(machine, machine.out, "pprof")
    assert f" of {225 * MIB}B total" in pprof(file, "-top")
    dead = pprof(file, "-top", "-sample_index=dead_space", "-tagfocus=last_use=.py:")
    assert f"accounting for {64 * MIB}B, 100% of" in dead


def test_perfetto_counts_dead_bytes_also_of_a_block_that_was_dead_for_long(machine):
    machine.play(
        *("alloc a 64M", "alloc b 32M", "alloc c 1M", "memset a"),
        *["quiet alloc x 1", "quiet free x"] * 66_000,  # more than the export holds back
        *("memset b", "alloc d 1M", "free a", "alloc e 1M", "memset c", "alloc f 1M", "free b"),
    )
    tracks = perfetto_tracks(export(machine, machine.out, "perfetto"))
    counter = only([track for (_, name), track in tracks.items() if name == "GPU 0 dead"])
    assert [one.track_event.counter_value // MIB for one in counter] == [64, 96, 32, 33, 1]


def test_a_cell_never_becomes_a_formula(machine):
    trace_odd_job(machine)
    with export(machine, machine.out, "csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["function"] for row in rows[:4]] == [MARKUP, f"'{FORMULA}", "' @a", "\\x09+1"]
    assert len(rows) == 5
    assert not [cell for row in rows for cell in row.values() if re.match(r"\s*[=+@\t\r-]", cell)]


def test_odd_names_are_valid_text_in_the_binary_formats(machine):
    trace_odd_job(machine)
    snapshot = pickle.loads(export(machine, machine.out, "torch").read_bytes())
    names = {frame["name"] for event in snapshot["device_traces"][0] for frame in event["frames"]}
    assert MARKUP in names
    assert all(name.isprintable() for name in names)
    events = perfetto_tracks(export(machine, machine.out, "perfetto"))
    assert MARKUP in {one.track_event.name for track in events.values() for one in track}


def test_a_snapshot_is_of_one_process_and_a_refusal_loses_no_file(machine):
    kept = machine.folder / "exported"
    kept.write_text("earlier")
    result = machine.vramtap("export", KEPT / "two-ranks", "--format", "torch", "-o", kept)
    assert result.status == 2 and "--rank" in result.stderr
    assert [(file, file.read_text()) for file in machine.folder.iterdir()] == [(kept, "earlier")]
    assert pickle.loads(export(machine, KEPT / "two-ranks", "torch", "--rank", "1").read_bytes())


@pytest.mark.parametrize("target", ["run", "missing/file", "/dev/full", "", "the trace"])
def test_a_target_that_cannot_be_written_is_refused_with_its_name(machine, target):
    machine.play("alloc a 1M")
    target = str(only(machine.traces())) if target == "the trace" else target
    for command in (["export", "--format", "csv", "-o"], ["report", "--html"]):
        result = machine.vramtap(*command, target, machine.out)
        assert result.status == 2 and target in result.stderr
    assert machine.device()["allocations"] == 1


@pytest.mark.parametrize("form", FORMATS)
def test_the_export_of_a_cut_trace_says_so(machine, form):
    machine.traced(shell(), lines("context 0", "alloc a 1M", "sleep 300", "alloc b 1M"))
    trace = only(machine.traces())
    trace.write_bytes(trace.read_bytes()[:-200])
    result = machine.vramtap("export", machine.out, "--format", form, "-o", "-")
    assert result.status == 0 and result.stdout and "Incomplete" in result.stderr
