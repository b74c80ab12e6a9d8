"""PyTorch's own snapshots, wherever a command takes a run.

Those of 2.11 were recorded on an H200, and the others on the null device.
"""

import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
from e2e_harness import GIB, MIB, only
from made_snapshots import entry, frames, freed, oom, pinned, segment, simple, snapshot, varied

sys.path.append(str(Path(__file__).parents[1] / "gpu"))
from gpu_jobs import bytes_by_line  # noqa: E402

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEPT = FIXTURES / "snapshots"
COUNTERS = json.loads((KEPT / "expected.json").read_text())
PARTIAL = [name for name in COUNTERS if {"late", "cut", "state"} & set(name.split("-"))]
WHOLE = [name for name in COUNTERS if name not in PARTIAL]
PASSED, FAILED, BAD_INPUT, UNDECIDED = range(4)


def kept(name):
    return KEPT / f"{name}.pickle"


def loaded(name):
    return pickle.loads(kept(name).read_bytes())


def saved(machine, made, name="made.pickle", protocol=None):
    path = machine.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(pickle.dumps(made, protocol))
    return path


def figures(device):
    both = ("allocated", "reserved")
    current = {name: device[name]["current"] for name in both}
    return current | {f"{name}_peak": device[name]["peak"] for name in both}


def counters(name):
    return {key: value for key, value in COUNTERS[name].items() if key != "lines"}


def said(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_history_gives_pytorchs_counters_and_replays_to_the_byte(machine, name):
    device = machine.device(run=kept(name))
    assert figures(device) == counters(name)
    assert device["allocated_bound"] == "exact"
    assert device["footprint"] is None
    assert bytes_by_line(device)[COUNTERS[name]["lines"]["model"]] >= 6 * 700 * 2900 * 4
    assert {site["user_frame"]["file"] for site in device["sites"] if site["user_frame"]} == {
        "/job/snapshotted.py"
    }
    assert "reserves the same bytes after each one" in machine.vramtap("fit", kept(name)).stdout


@pytest.mark.parametrize("name", [name for name in WHOLE if "leak" not in name])
def test_steps_and_categories_follow_from_the_stacks(machine, name):
    process = machine.process("--at", "exit", run=kept(name))
    device = only(process["devices"])
    weights = 3 * (2 * 700 * 2900 + 700 + 2900) * 4
    assert device["categories"]["parameters"] == weights
    assert device["categories"]["optimizer"] == 2 * weights
    assert (device["steps"]["count"], process["findings"]) == (5, [])


@pytest.mark.parametrize("name", PARTIAL)
def test_a_late_or_cut_history_ends_at_the_dump_and_is_never_called_exact(machine, name):
    process = machine.process(run=kept(name))
    device, true = only(process["devices"]), counters(name)
    for figure, value in figures(device).items():
        assert value <= true[figure] if figure.endswith("peak") else value == true[figure]
    assert (process["complete"], process["snapshot"]["consistent"]) == (False, True)
    assert (device["allocated_bound"], device["required"]["bound"]) == ("at_least", "at_least")
    assert [one["kind"] for one in process["findings"] if not one["kind"].startswith("oom.")] == []
    assert "the peak is a lower bound" in machine.text(run=kept(name))
    assert "reserves the same bytes" not in machine.vramtap("fit", kept(name)).stdout
    assert machine.vramtap("fit", kept(name), "--gpu", "80GB").status == UNDECIDED
    assert machine.vramtap("check", kept(name), "--max-allocated", "1M").status == FAILED
    if "leak" not in name:
        assert machine.vramtap("check", kept(name), "--max-allocated", "9G").status == UNDECIDED


@pytest.mark.parametrize("name", ["2.11-streams-graph", "2.11-expandable-streams", "2.11-split"])
def test_a_history_that_is_cut_anywhere_leads_to_the_dump(machine, name):
    made, true = loaded(name), counters(name)
    history = made["device_traces"][0]
    for start in range(3, len(history), 97):
        path = saved(machine, made | {"device_traces": [history[start:]]})
        process = machine.process(run=path)
        found = figures(only(process["devices"]))
        assert process["snapshot"]["consistent"], start
        assert (found["allocated"], found["reserved"]) == (true["allocated"], true["reserved"])
        assert found["allocated_peak"] <= true["allocated_peak"], start
        assert process["findings"] == [], start


def test_a_job_that_was_recorded_both_ways_has_the_same_peaks_and_lines(machine):
    traced = machine.device(run=KEPT / "2.11-native-traced")
    imported = machine.device(run=kept("2.11-native"))
    pool = only(traced["pools"])
    assert [imported[name]["peak"] for name in ("allocated", "reserved")] == [
        pool[name]["peak"] for name in ("allocated", "reserved")
    ]
    assert bytes_by_line(imported) == bytes_by_line(traced)
    assert {"linear", "gelu"} <= {site["op"] for site in imported["sites"]}
    assert "AddmmBackward0" in {site["node"] for site in imported["sites"]}


@pytest.mark.parametrize("name", ["2.11-leak", "2.1-leak-native"])
def test_an_oom_names_the_line_that_leaked(machine, name):
    growth, *others = machine.process(run=kept(name))["findings"]
    assert (growth["kind"], growth["outcome"]) == ("oom.growth", "fatal")
    assert growth["user_frame"]["line"] == COUNTERS[name]["lines"]["guilty"]
    assert "Memory grew by 11.1 MiB a step" in growth["message"]  # 4090 rows of 700, on average
    assert others[-1]["kind"] == "oom.limit"
    assert growth["account"]["total"] is None
    assert machine.vramtap("check", kept(name)).status == FAILED


def test_fragmentation_gets_the_line_that_pins_and_a_setting_that_was_replayed(machine):
    path = saved(machine, pinned(free=300 * MIB))
    cause = only(machine.process(run=path)["findings"])
    assert cause["kind"] == "oom.fragmentation"
    text = said(machine.text(run=path))
    assert "Pinned by 12.0 MiB in 1 block: at train.py:11" in text
    assert "replayed with that, the run gets past this request" in text
    assert "PyTorch could use 900 MiB of the card" in text


@pytest.mark.parametrize(("free", "is_capped"), [(710 * MIB, False), (9 * GIB, True)])
def test_an_oom_is_put_down_to_a_limit_only_if_the_card_had_clear_room(machine, free, is_capped):
    findings = machine.process(run=saved(machine, pinned(free)))["findings"]
    assert ("oom.limit" in [one["kind"] for one in findings]) == is_capped


@pytest.mark.parametrize("run", ["deep_model-oom", "conv_net-oom"])
def test_the_layers_of_a_first_forward_pass_are_no_leak(machine, run):
    machine.vramtap("export", FIXTURES / "format-2" / run, "--format", "torch", "-o", "a.pickle")
    assert machine.process(run="a.pickle")["findings"][0]["kind"] == "oom.capacity"


EXPORTED = sorted(FIXTURES.glob("format-2/*/**/*.vtrace"))[::3] + [
    only(list((FIXTURES / "format-2" / name).iterdir()))
    for name in ("jax-stripped", "stalled_stream-faulty", "sleeping-server", "no-pools")
]


@pytest.mark.parametrize("trace", EXPORTED, ids=lambda path: path.parent.name)
def test_an_export_is_read_again_with_the_same_figures(machine, trace):
    assert machine.vramtap("export", trace, "--format", "torch", "-o", "a.pickle").status == 0
    before, after = (machine.process(run=run) for run in (trace, "a.pickle"))
    assert after["complete"]

    def summary(process):
        used = [one for one in process["devices"] if one["reserved"]["peak"]]
        pending = [pool["pending"] for one in used for pool in one["pools"]]
        ooms = [one["bytes"] for one in process["failures"] if one["oom"]]
        return list(map(figures, used)), any(one["peak"] for one in pending if one), ooms

    assert summary(after) == summary(before)


def test_a_folder_has_a_snapshot_for_each_rank(machine):
    (machine.folder / "exit").mkdir()
    for rank, name in enumerate(["2.11-native"] * 3 + ["2.11-leak"]):
        shutil.copy(kept(name), machine.folder / f"exit/rank{rank}_memory_snapshot.pickle")
    report = machine.report(run="exit")
    assert [one["rank"] for one in report["processes"]] == [0, 1, 2, 3]
    assert report["ranks"]["first_failure"]["rank"] == report["ranks"]["outlier"]["rank"] == 3
    assert len(report["gpus"]) == 4, "nothing says that they shared a card"
    assert machine.device("--rank", "1", "--device", "0", run="exit")["steps"]["count"] == 5
    assert machine.vramtap("check", "exit").status == FAILED
    assert machine.vramtap("fit", "exit", "--rank", "0", "--gpu", "8GiB").status == PASSED


@pytest.mark.parametrize(
    ("name", "rank"),
    [
        ("torch_memory_rank12_pid345.pickle", 12),
        ("oom_rank-7_snapshot.pkl", 7),
        ("RANK_2.pickle", 2),
        ("step_40.pickle", None),
        ("frank2.pickle", None),
        ("no extension", None),
    ],
)
def test_a_rank_is_read_from_the_files_name(machine, name, rank):
    assert machine.process(run=saved(machine, simple(), name))["rank"] == rank


def test_many_snapshots_are_read_as_a_large_run(machine):
    for rank in range(40):
        saved(machine, pinned(0) if rank == 33 else simple(), f"all/rank{rank}.pickle")
    assert "First to fail: rank 33" in machine.text(run="all")
    assert len(machine.processes(run="all")) == 40
    assert machine.vramtap("diff", "all", "all").status == PASSED
    assert machine.vramtap("fit", "all", "--free", "600MiB").status == FAILED


def test_a_diff_takes_two_snapshots_or_one_and_a_trace(machine):
    larger = simple()
    larger["device_traces"][0][2:] = [
        entry("segment_alloc", 64 * MIB, 44 * MIB, 20),
        entry("alloc", 64 * MIB, 44 * MIB, 20),
        *freed(64 * MIB, 44 * MIB, 21),
    ]
    larger["segments"][1] = segment(64 * MIB, 44 * MIB)
    runs = saved(machine, simple(), "a.pickle"), saved(machine, larger, "b.pickle")
    result = machine.vramtap("diff", *runs, "--fail-above", "1%")
    assert result.status == FAILED
    assert "+24.0 MiB train.py:20" in said(result.stdout)
    assert machine.vramtap("diff", kept("2.11-native"), KEPT / "2.11-native-traced").status == 0


@pytest.mark.parametrize("form", ["torch", "perfetto", "pprof", "csv"])
def test_a_snapshot_can_be_exported(machine, form):
    result = machine.vramtap("export", kept("2.11-leak"), "--format", form, "-o", "exported")
    assert result.status == 0
    assert "A snapshot lacks" in result.stderr
    if form == "torch":
        assert figures(machine.device(run="exported")) == counters("2.11-leak")


def test_what_a_snapshot_lacks_is_said_with_the_way_to_get_it(machine):
    path = saved(machine, simple())
    assert "vramtap run adds those" in said(machine.text(run=path))
    assert "no retainers" in machine.text("--by", "retainer", run=path)
    remedy = machine.vramtap("fit", path, "--with", "bf16")
    assert (remedy.status, "a snapshot lacks" in said(remedy.stdout)) == (UNDECIDED, True)
    assert machine.vramtap("check", path, "--max-footprint", "1G").status == UNDECIDED


def test_no_time_is_made_up_for_entries_that_have_none(machine):
    path = kept("2.1-leak-native")
    text = machine.text(run=path)
    assert "Out of memory at entry " in text
    assert " s " not in text.replace(")", " ") and "a minute" not in text
    process = machine.process(run=path)
    assert process["findings"][0]["per_minute"] is process["duration"] is process["pid"] is None
    assert only(process["devices"])["allocated"]["peak_time"] is None
    assert machine.vramtap("report", path, "--at", "1s").status == BAD_INPUT


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_each_protocol_gives_the_same(machine, protocol):
    device = machine.device(run=saved(machine, simple(), protocol=protocol))
    assert bytes_by_line(device) == {10: 30 * MIB, 20: 20 * MIB}


@pytest.mark.parametrize("skipped", ["free_requested", "free_completed"])
def test_either_half_of_a_free_is_enough(machine, skipped):
    made = loaded("2.11-native")
    made["device_traces"][0] = [one for one in made["device_traces"][0] if one["action"] != skipped]
    assert figures(machine.device(run=saved(machine, made))) == counters("2.11-native")


@pytest.mark.parametrize("skipped", [["alloc"], ["free_requested", "free_completed"]])
def test_entries_that_do_not_lead_to_the_dump_give_way_to_it(machine, skipped):
    made = loaded("2.11-native")
    history = made["device_traces"][0]
    history[:] = [one for one in history if one["action"] not in skipped]
    path = saved(machine, made)
    device = only(machine.process(run=path)["devices"])
    assert device["allocated"]["current"] == counters("2.11-native")["allocated"]
    assert device["allocated_bound"] == "estimate"
    assert device["allocated"]["peak"] <= device["reserved"]["peak"]
    assert machine.process(run=path)["findings"] == []
    assert machine.vramtap("check", path, "--max-allocated", "1M").status == UNDECIDED
    assert machine.vramtap("fit", path, "--free", "500MiB").status == UNDECIDED


def test_the_layout_of_pytorch_2_0_is_read(machine):
    made = simple()
    for one in made["segments"]:
        for block in one["blocks"]:
            block["history"] = [{"addr": block.pop("address"), "frames": block.pop("frames")}]
    made["device_traces"] = [[{"action": "snapshot", "addr": 0, "size": 0, "stream": 0}]]
    process = machine.process(run=saved(machine, made))
    assert bytes_by_line(only(process["devices"])) == {10: 30 * MIB}
    assert "no history" in said(" ".join(process["warnings"]))


def test_a_list_of_segments_is_a_snapshot_with_no_history(machine):
    device = only(machine.process(run=saved(machine, simple()["segments"]))["devices"])
    assert (device["allocated"]["current"], device["reserved"]["current"]) == (30 * MIB, 50 * MIB)


def test_a_segments_own_total_counts_where_its_blocks_are_left_out(machine):
    made = snapshot([segment(0, 20 * MIB, (512, 3), allocated_size=7 * MIB)])
    made["segments"][0]["blocks"].pop()
    device = only(machine.process(run=saved(machine, made))["devices"])
    assert bytes_by_line(device) == {3: 512, None: 7 * MIB - 512}


def test_several_devices_windows_paths_and_control_characters(machine):
    path = saved(machine, varied())
    process = machine.process("--at", "exit", run=path)
    first, second = process["devices"]
    assert process["snapshot"]["consistent"]
    assert (first["reserved"]["peak"], first["reserved"]["current"]) == (60 * MIB, 40 * MIB)
    assert only(first["sites"])["user_frame"]["file"].startswith("C:/job/")
    assert (second["cuda_ordinal"], second["allocated"]["current"]) == (1, 512)
    assert not {"\x1b", "\x9b"} & set(machine.text("--at", "exit", run=path))


def test_frames_that_name_a_library_and_an_offset_are_not_python(machine):
    device = machine.device(run=kept("2.16-native"))
    assert {"linear", "gelu"} <= {site["op"] for site in device["sites"]}
    assert "AddmmBackward0" in {site["node"] for site in device["sites"]}


def test_frees_that_repeat_the_stack_of_their_allocation_do_not_end_backward(machine):
    """As PyTorch records them with context="alloc"."""
    made, stacks = loaded("2.11-split"), {}
    for one in made["device_traces"][0]:
        if one["action"] == "alloc":
            stacks[one["addr"]] = one["frames"]
        elif one["action"].startswith("free"):
            one["frames"] = stacks[one["addr"]]
    process = machine.process(run=saved(machine, made))
    assert (only(process["devices"])["steps"]["count"], process["findings"]) == (5, [])


def test_the_operators_of_one_line_are_not_the_steps_of_a_loop(machine):
    """Each of 30 turns allocates twice on line 5, and keeps the second block."""
    history = [entry("segment_alloc", 0, 100 * MIB)]
    for turn in range(30):
        history += [entry("alloc", 0, 2 * MIB, 5), entry("alloc", (2 + 2 * turn) * MIB, 2 * MIB, 5)]
        history += freed(0, 2 * MIB, 5)
    blocks = segment(0, 100 * MIB, (2 * MIB, None), *[(2 * MIB, 5)] * 30)
    assert machine.device(run=saved(machine, snapshot([blocks], history)))["steps"] is None


@pytest.mark.parametrize("has_stacks", [True, False])
def test_one_call_of_a_model_between_operators_of_its_line_is_no_leak(machine, has_stacks):
    """As in model(x.cuda() * 2).sum(), with an OOM in backward."""
    module = frames(1, "_call_impl", "/venv/site-packages/torch/nn/modules/module.py")
    history = [entry("segment_alloc", 0, 2000 * MIB)]
    for number in range(44):
        stack = frames(9) if number in (0, 1, 42, 43) else module + frames(9)
        history.append(entry("alloc", 40 * number * MIB, 40 * MIB, frames=stack * has_stacks))
    history.append(oom(300 * MIB, 0) | {"frames": []})
    blocks = segment(0, 2000 * MIB, *[(40 * MIB, 9)] * 44)
    for block in blocks["blocks"]:
        block["frames"] = []
    findings = machine.process(run=saved(machine, snapshot([blocks], history)))["findings"]
    assert [one["kind"] for one in findings] == ["oom.capacity"]


def test_unknown_settings_make_the_peaks_estimates(machine):
    made = loaded("2.11-split")
    del made["allocator_settings"]
    process = machine.process(run=saved(machine, made))
    assert only(process["devices"])["allocated_bound"] == "estimate"
    assert "settings that the file does not tell" in said(" ".join(process["warnings"]))
