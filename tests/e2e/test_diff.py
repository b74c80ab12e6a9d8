"""vramtap diff: how a row changed, what else differs, and which processes are compared."""

import re

import pytest
from diff_runs import diff, diff_text, differences, install, pair, program, rows, trace, write
from e2e_harness import MIB, OVERHEAD, PYTHON, lines, only, shell, uuid_of

# Each step makes MADE blocks at line 5, and keeps them until KEPT more steps have ended.
LOOP = [
    "held = []",
    "for step in range(12):",
    "    for _ in range(size('MADE')):",
    "        held.append(Buffer(size('SIZE')))",
    "    Buffer(100).free()",
    "    while len(held) > size('KEPT') * size('MADE'):",
    "        held.pop(0).free()",
]
PLAIN = {"MADE": 1, "SIZE": 10, "KEPT": 0}


def change(site):
    blocks = site["count_before"], site["count_after"]
    return site["user_frame"]["line"], site["changes"], site["delta"] / MIB, blocks


@pytest.mark.parametrize(
    ("edit", "up", "down", "mebibytes", "blocks"),
    [
        ({"MADE": 3}, ["more_blocks"], ["fewer_blocks"], 20, 3),
        ({"KEPT": 2}, ["held_longer"], ["freed_sooner"], 20, 3),
        ({"SIZE": 25}, ["larger_blocks"], ["smaller_blocks"], 15, 1),
    ],
    ids=["blocks made", "time held", "size"],
)
def test_a_row_says_how_it_changed(machine, edit, up, down, mebibytes, blocks):
    trace(machine, "before", LOOP, **PLAIN)
    trace(machine, "after", LOOP, **PLAIN | edit)
    assert change(only(pair(machine)["sites"])) == (5, up, mebibytes, (1, blocks))
    back = only(diff(machine, runs=["after", "before"])["pairs"])
    assert change(only(back["sites"])) == (5, down, -mebibytes, (blocks, 1))


def test_a_row_can_change_in_two_ways(machine):
    trace(machine, "before", LOOP, **PLAIN)
    trace(machine, "after", LOOP, **PLAIN | {"MADE": 2, "SIZE": 25})
    assert sorted(only(pair(machine)["sites"])["changes"]) == ["larger_blocks", "more_blocks"]


def test_a_line_that_only_one_run_has_is_new_or_gone(machine):
    trace(machine, "before", ["a = Buffer(10)"])
    trace(machine, "after", ["a = Buffer(10)", "b = Buffer(20)"])
    assert change(only(pair(machine)["sites"])) == (3, ["new"], 20, (0, 1))
    back = only(diff(machine, runs=["after", "before"])["pairs"])
    assert change(only(back["sites"])) == (3, ["gone"], -20, (1, 0))


def test_a_block_that_is_no_longer_freed_is_held_longer_and_not_new(machine):
    source = ["staging = Buffer(10)", "staging.free()", "work = Buffer(100)"]
    trace(machine, "before", source)
    trace(machine, "after", source[::2])
    assert change(only(pair(machine)["sites"])) == (2, ["held_longer"], 10, (0, 1))


def test_a_loop_that_only_runs_for_longer_has_no_row(machine):
    source = ["a = Buffer(10)", "for _ in range(size('STEPS')):", "    Buffer(100).free()"]
    trace(machine, "before", source, STEPS=10)
    trace(machine, "after", source, STEPS=50)
    assert rows(pair(machine)) == []


@pytest.fixture(scope="module")
def edited(new_machine):
    """Lines 2 to 6 change by +10, -60, +30, 0 and +50 MiB. Both runs free everything."""
    machine = new_machine()
    source = [f"{name} = Buffer(size('{name}'))" for name in "abcde"]
    source.append("for one in (a, b, c, d, e): one.free()")
    trace(machine, "before", source, a=100, b=100, c=100, d=100, e=100)
    trace(machine, "after", source, a=110, b=40, c=130, d=100, e=150)
    return machine


def test_the_figures_are_each_run_s_peaks_and_their_change(edited):
    found = pair(edited)
    for side, peak in [("before", 500 * MIB), ("after", 530 * MIB)]:
        figures = [found[side][name] for name in ("allocated", "reserved", "footprint")]
        assert figures == [peak, peak, peak + OVERHEAD]
    assert found["delta"] == dict.fromkeys(["allocated", "reserved", "footprint"], 30 * MIB)
    assert (found["pid"], found["uuid"]) == (edited.process(run="after")["pid"], uuid_of(0))
    assert differences(found) == []


def printed_rows(text):
    found = re.findall(r"([-+−])(\d+)\.0 MiB .*train\.py:(\d)", text)
    return [(int(line), int(size) if sign == "+" else -int(size)) for sign, size, line in found]


def test_the_text_ranks_what_explains_the_change_and_then_what_offsets_it(edited):
    assert printed_rows(diff_text(edited)) == [(6, 50), (4, 30), (2, 10), (3, -60)]


def test_top_folds_the_smaller_rows_in_the_text_and_keeps_their_bytes(edited):
    text = diff_text(edited, "--top", "2")
    assert printed_rows(text) == [(6, 50), (3, -60)]
    assert re.search(r"\+40\.0 MiB .*2 more", text)
    assert len(pair(edited, "--top", "2")["sites"]) == 4


def test_own_makes_a_package_s_line_the_site(edited):
    sites = pair(edited, "--own", "gpulib")["sites"]
    assert {site["user_frame"]["function"] for site in sites} == {"allocate"}


def test_a_trace_file_can_stand_for_a_run(edited):
    files = [only(list((edited.folder / run).glob("*.vtrace"))) for run in ("before", "after")]
    assert diff(edited, runs=files) == diff(edited)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["before"], "AFTER"),
        (["before", "after", "third"], "third"),
        (["nowhere", "after"], "nowhere does not exist"),
        (["before", "nowhere"], "nowhere does not exist"),
        (["before", "after", "--rank", "7"], "7"),
    ],
    ids=["one run", "three runs", "no before", "no after", "no such rank"],
)
def test_what_cannot_be_compared_gets_status_2_and_its_cause(edited, arguments, cause):
    result = edited.vramtap("diff", *arguments)
    assert result.outcome == (2, "")
    assert cause in result.stderr


def test_a_run_without_stacks_is_still_compared_in_total(machine):
    machine.play("alloc a 10M", VRAMTAP_OUT="before")
    machine.play("alloc a 30M", VRAMTAP_OUT="after", VRAMTAP_STACKS="none")
    found = pair(machine)
    assert found["delta"]["allocated"] == sum(one["delta"] for one in found["sites"]) == 20 * MIB


def test_an_unknown_footprint_has_an_unknown_change(machine):
    machine.play("alloc a 10M", VRAMTAP_OUT="before", SIM_STATE=None)
    machine.play("alloc a 30M", VRAMTAP_OUT="after")
    assert pair(machine)["delta"] == {
        "allocated": 20 * MIB,
        "reserved": 20 * MIB,
        "footprint": None,
    }
    assert re.search("footprint.*unknown", diff_text(machine))


def test_another_command_is_told(machine):
    trace(machine, "before", ["Buffer(10)"], "--batch=8")
    trace(machine, "after", ["Buffer(10)"], "--batch=16")
    what, _, before, after = only(differences(pair(machine)))
    assert (what, before.split()[-1], after.split()[-1]) == ("command", "--batch=8", "--batch=16")
    assert re.search("--batch=8.*--batch=16", diff_text(machine), re.DOTALL)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("PYTORCH_CUDA_ALLOC_CONF", None, "expandable_segments:True"),
        ("PYTORCH_ALLOC_CONF", "max_split_size_mb:64", "max_split_size_mb:128"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", None),
    ],
)
def test_another_allocator_setting_is_told_and_another_job_number_is_not(
    machine, name, before, after
):
    machine.play("alloc a 1M", VRAMTAP_OUT="before", SLURM_JOB_ID=1, **{name: before})
    machine.play("alloc a 1M", VRAMTAP_OUT="after", SLURM_JOB_ID=2, **{name: after})
    assert differences(pair(machine)) == [("setting", name, before, after)]
    assert name in diff_text(machine)


def test_another_gpu_is_told(machine):
    machine.play("alloc a 1M", VRAMTAP_OUT="before", SIM_CAPACITY=8 << 30)
    machine.play("alloc a 1M", VRAMTAP_OUT="after", SIM_CAPACITY=24 << 30)
    assert only(differences(pair(machine)))[0] == "gpu"
    assert re.search(r"8\.00 GiB.*24\.0+ GiB", diff_text(machine), re.DOTALL)


def start_in_turn(machine, run, processes):
    """Each process is written `COMMAND[@RANK]=MIB`."""
    for process in processes.split():
        command, rank, size = re.fullmatch(r"([^@]+)(?:@(\d))?=(\d+)", process).groups()
        script, *arguments = command.split(",")
        source = ["Buffer(size('SIZE'))"]
        trace(machine, run, source, *arguments, script=script, RANK=rank, SIZE=size)


def mebibytes(side):
    return side["allocated"] // MIB


def peaks(found):
    return sorted((mebibytes(one["before"]), mebibytes(one["after"])) for one in found["pairs"])


PAIRINGS = {
    "by rank": ("a@0=1 b@1=2", "a@1=20 b@0=10", [(1, 10), (2, 20)], [], []),
    "by command": ("a,x=1 a,y=2", "a,y=20 a,x=10", [(1, 10), (2, 20)], [], []),
    "by order": ("a=2 a=1", "a=10 a=20", [(1, 20), (2, 10)], [], []),
    "the rest in order": ("a=1 b=2", "c=10 d=20", [(1, 10), (2, 20)], [], []),
    "a new rank": ("a@0=1", "a@1=20 a@0=10", [(1, 10)], [], [20]),
    "a command that is gone": ("a,x=1 a,y=2", "a,y=20", [(2, 20)], [1], []),
    "a new twin": ("a=1", "a=10 a=20", [(1, 10)], [], [20]),
    "not across ranks": ("a@0=1 a@1=2", "a@0=10 a@2=30", [(1, 10)], [2], [30]),
}


@pytest.mark.parametrize(
    ("before", "after", "pairs", "gone", "new"), PAIRINGS.values(), ids=PAIRINGS
)
def test_processes_pair_and_those_left_over_are_listed(machine, before, after, pairs, gone, new):
    start_in_turn(machine, "before", before)
    start_in_turn(machine, "after", after)
    found = diff(machine)
    left = found["unpaired"]
    assert peaks(found) == pairs
    assert [list(map(mebibytes, left[run])) for run in ("before", "after")] == [gone, new]
    text = diff_text(machine)
    for side in left["before"] + left["after"]:
        assert f"pid {side['pid']}" in text


def test_processes_pair_by_program_when_their_arguments_differ(machine):
    trace(machine, "before", ["Buffer(1)"], "--out=monday")
    machine.play("alloc a 2M", VRAMTAP_OUT="before", route="proc")
    machine.play("alloc a 20M", VRAMTAP_OUT="after", route="dlsym")
    trace(machine, "after", ["Buffer(10)"], "--out=tuesday")
    assert peaks(diff(machine)) == [(1, 10), (2, 20)]


def test_an_option_of_python_is_not_taken_for_the_program(machine):
    def start(run, script, size):
        write(machine.folder / script, program([f"Buffer({size})"]))
        command = [*PYTHON, "-W", "ignore", "-X", "utf8", script, run]
        machine.succeed(command, VRAMTAP_OUT=run, PYTHONPATH=install(machine))

    start("before", "train.py", 1)
    start("before", "serve.py", 2)
    start("after", "serve.py", 20)
    start("after", "train.py", 10)
    assert peaks(diff(machine)) == [(1, 10), (2, 20)]


def use_devices(machine, run, sizes, **variables):
    """`sizes` gives the MiB for each device, in the order of their use."""
    script = [f"context {n}\nalloc on{n} {size}M" for n, size in sizes.items()]
    machine.succeed(shell(), lines(*script), VRAMTAP_OUT=run, SIM_DEVICES=3, **variables)


@pytest.fixture(scope="module")
def ranks(new_machine):
    """Two ranks that each use two devices."""
    machine = new_machine()
    use_devices(machine, "before", {0: 1, 1: 2}, RANK=0)
    use_devices(machine, "before", {0: 3, 1: 4}, RANK=1)
    use_devices(machine, "after", {1: 20, 0: 10}, RANK=0)
    use_devices(machine, "after", {1: 40, 0: 30}, RANK=1)
    return machine


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [1, 2, 3, 4]),
        (["--rank", "1"], [3, 4]),
        (["--device", "1"], [2, 4]),
        (["--rank", "1", "--device", uuid_of(0)], [3]),
    ],
    ids=["all", "rank", "device", "both"],
)
def test_each_rank_and_device_is_a_pair_that_can_be_selected(ranks, options, expected):
    assert peaks(diff(ranks, *options)) == [(size, 10 * size) for size in expected]


def test_a_job_that_was_given_another_card_of_the_same_kind_is_compared(machine):
    use_devices(machine, "before", {0: 1})
    use_devices(machine, "after", {2: 10})
    found = pair(machine)
    assert (found["delta"]["allocated"], found["uuid"]) == (9 * MIB, uuid_of(2))


def test_a_device_that_only_one_run_uses_is_left_over(machine):
    use_devices(machine, "before", {1: 2})
    use_devices(machine, "after", {0: 10, 1: 20})
    found = diff(machine)
    assert peaks(found) == [(2, 20)]
    assert only(found["unpaired"]["after"])["uuid"] == uuid_of(0)
