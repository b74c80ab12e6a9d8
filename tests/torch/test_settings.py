"""`fit` goes by the settings that the allocator really has, and a verdict by a replay."""

import json
import random
import subprocess

import pytest
import torch_scripts as scripts
from torch_scripts import MIB
from torch_workload import CAPACITY, STAGE, UNLISTED, ooms

GIB = 1 << 30


def assert_exact(play, script, **variables):
    """The real allocator gets by in what is required, and not in a byte less."""
    (device,) = play(script, **variables).fit()
    assert (device["required"]["bound"], device["replay"]["worst_error"]) == ("exact", 0)
    required = device["required"]["bytes"] - UNLISTED
    for capacity, fits in [(required, True), (required - 1, False)]:
        assert (ooms(play(script, traced=False, SIM_CAPACITY=capacity, **variables)) == 0) == fits


def vramtap(*arguments):
    return subprocess.run([STAGE / "bin/vramtap", *arguments], capture_output=True, text=True)


# Whether `c` is cut from the segment of `b` makes a difference of 30 MiB here, and of 970 MiB on a
# small card.
SPLIT_OR_NOT = f"""
    alloc a {1500 * MIB} weights
    alloc b {1000 * MIB} activations
    free b
    alloc c {30 * MIB} weights
    alloc d {1200 * MIB} activations
"""


@pytest.mark.parametrize("own", [None, "", "max_split_size_mb:2000"], ids=["unset", "empty", "set"])
def test_the_need_is_that_of_the_variable_which_the_allocator_read(play, own):
    assert_exact(play, SPLIT_OR_NOT, settings=own, PYTORCH_ALLOC_CONF="max_split_size_mb:64")


def test_a_setting_that_is_changed_as_the_job_runs_counts_from_then_on(play):
    script = SPLIT_OR_NOT.replace("free b", "free b\nsettings max_split_size_mb:64")
    assert_exact(play, script, settings=None)


CHANGES = [
    "expandable_segments:True",
    "expandable_segments:False",
    "max_split_size_mb:40",
    "roundup_power2_divisions:4",
]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_replay_follows_settings_that_change_again_and_again(play, seed):
    chance = random.Random(seed)
    commands = scripts.roomy_script(seed).splitlines()
    for _ in range(12):
        commands.insert(chance.randrange(len(commands)), f"settings {chance.choice(CHANGES)}")
    (device,) = play("\n".join(commands)).fit()
    assert (device["required"]["bound"], device["replay"]["worst_error"]) == ("exact", 0)


def test_a_replay_with_any_error_gives_only_bounds(play):
    # The model has no garbage collection, which here gives back `a` and keeps `b`.
    script = f"""
        fraction 0.9
        alloc w {3 * GIB} weights
        alloc a {24 * MIB} activations
        alloc b {26 * MIB} activations
        free a
        free b
        alloc b {26 * MIB} activations
        free b
        alloc c {100 * MIB} activations
    """
    (device,) = play(script, settings="garbage_collection_threshold:0.843").fit()
    assert 0 < device["replay"]["worst_error"] <= device["reserved"] / 100
    assert device["required"]["bound"] == "at_most"


def test_the_cache_is_given_back_for_a_private_pool_only_where_the_allocator_does(play, workload):
    if workload.release < (2, 8):
        pytest.skip("the allocator names its private pools from PyTorch 2.8")
    script = f"""
        alloc a {1500 * MIB} activations
        free a
        begin_pool 1
        alloc b {2000 * MIB} activations
        end_pool 1
    """
    assert_exact(play, script)


def test_a_rejected_request_has_a_verdict_and_is_in_the_need(play, workload):
    if workload.release < (2, 13):
        pytest.skip("throw_on_cudamalloc_oom came in PyTorch 2.13")
    script = f"alloc w {3 * GIB} weights\nalloc a {3 * GIB // 2} activations"
    run = play(script, settings="throw_on_cudamalloc_oom:True")
    untraced = play(script, settings="throw_on_cudamalloc_oom:True", traced=False)
    assert run.devices[0]["script"]["refused"] == untraced.devices[0]["script"]["refused"] != []
    (finding,) = run.report()["findings"]
    assert (finding["kind"], finding["bytes"]) == ("oom.capacity", 3 * GIB // 2)
    assert any("make_activations" in (frame["function"] or "") for frame in finding["frames"])
    required = run.fit()[0]["required"]
    assert (required["bound"], required["bytes"] > 4.5 * GIB) == ("at_least", True)


def test_no_setting_is_offered_that_the_allocator_would_refuse(play, workload):
    if workload.release < (2, 11):
        pytest.skip("large_segment_size_mb came in PyTorch 2.11")
    what_ifs = play(SPLIT_OR_NOT, settings="large_segment_size_mb:128").fit()[0]["what_if"]
    assert what_ifs
    for what_if in what_ifs:
        assert ooms(play(SPLIT_OR_NOT, settings=what_if["value"], traced=False)) == 0


# Under a tenth of the card is cached, and yet it is enough for the last request.
NEARLY_FULL = f"""
    alloc w {3400 * MIB} weights
    alloc a {300 * MIB} activations
    free a
    alloc p {24 * MIB} weights
    alloc b {340 * MIB} activations
"""


def test_a_full_card_is_told_the_setting_that_saves_it(play):
    run = play(NEARLY_FULL)
    assert ooms(run) == 1
    summary = " ".join(vramtap("report", run.traces, "--brief").stdout.split())
    assert "would not have helped" not in summary
    setting = summary.split("Set PYTORCH_CUDA_ALLOC_CONF=")[1].split(": ")[0]
    assert ooms(play(NEARLY_FULL, settings=setting, traced=False)) == 0
    assert "Needs at least 4.2" in summary


def test_of_settings_that_save_about_as_much_expandable_segments_come_first(play):
    first, *others = play(NEARLY_FULL, SIM_CAPACITY=2 * CAPACITY).fit()[0]["what_if"]
    least = min(one["required"]["bytes"] for one in others)
    assert first["value"] == "expandable_segments:True"
    assert least < first["required"]["bytes"] < 1.01 * least


def test_settings_are_called_useless_only_if_there_is_no_room_at_all(play):
    script = f"alloc w {3400 * MIB} weights\nalloc a {900 * MIB} activations"
    (finding,) = play(script).report()["findings"]
    assert "would not have helped" in finding["message"]


def test_fit_ends_with_the_setting_under_which_it_would_fit(play):
    run = play(NEARLY_FULL, SIM_CAPACITY=2 * CAPACITY)
    result = vramtap("fit", run.traces, "--free", str(CAPACITY + UNLISTED))
    text = " ".join(result.stdout.split())
    assert (result.returncode, "does not fit as it is" in text) == (1, True)
    setting = text.split("With PYTORCH_CUDA_ALLOC_CONF=")[1].split(" it fits")[0]
    assert ooms(play(NEARLY_FULL, settings=setting, traced=False)) == 0


def kinds(run):
    return [finding["kind"] for finding in run.report()["findings"]]


def test_a_pinned_segment_under_a_memory_fraction_is_fragmentation(play, workload):
    if workload.release < (2, 4):
        pytest.skip("the limit is not known before PyTorch 2.4")
    script = f"""
        fraction 0.4
        alloc a {3000 * MIB} activations
        free a
        alloc p {24 * MIB} weights
        alloc b {3100 * MIB} activations
    """
    roomy = {"SIM_CAPACITY": 2 * CAPACITY}
    run = play(script, **roomy)
    assert kinds(run) == ["oom.fragmentation", "oom.limit"]
    setting = run.report()["findings"][0]["remedy"].split("=")[1].split(": ")[0]
    assert ooms(play(script, settings=setting, traced=False, **roomy)) == 0


def test_a_job_that_fills_its_memory_fraction_is_told_how_to_use_less(play, workload):
    if workload.release < (2, 4):
        pytest.skip("the limit is not known before PyTorch 2.4")
    script = f"""fraction 0.5
        alloc outside {600 * MIB} direct
        alloc w {1500 * MIB} weights
        alloc a {1000 * MIB} activations"""
    (finding,) = play(script).report()["findings"]
    assert finding["kind"] == "oom.limit"
    assert "at 1.46 GiB and with a limit of 2.00 GiB" in finding["message"]
    assert "Or use less" in finding["remedy"]


def turns(count, *commands):
    return "\n".join(command.format(turn) for turn in range(count) for command in commands)


@pytest.mark.parametrize(
    ("script", "words", "first_release"),
    [
        (
            turns(12, "stream {}", f"alloc a {128 * MIB} activations", "free a"),
            "12 streams",
            (2, 2),
        ),
        (turns(10, "alloc a 1{}0000000 activations", "free a"), "too small", (2, 2)),
        (
            f"begin_pool 1\n{turns(10, 'alloc a 1{}0000000 activations', 'free a')}\nend_pool 1",
            "10 segments of one private pool",
            (2, 8),
        ),
    ],
    ids=["streams", "sizes", "one private pool"],
)
def test_an_idle_cache_is_given_the_cause_that_its_segments_show(
    play, workload, script, words, first_release
):
    if workload.release < first_release:
        pytest.skip("the allocator names its private pools from PyTorch 2.8")
    (finding,) = play(script).report()["findings"]
    assert finding["kind"] == "idle_cache"
    assert words in finding["remedy"]
    assert ("too small" in finding["remedy"]) == (words == "too small")


@pytest.mark.parametrize("seed", range(4))
def test_no_lower_bound_is_below_the_allocated_peak(play, seed):
    chance = random.Random(seed)
    run = play(
        *scripts.random_scripts(seed, threads=1, raw=True),
        settings=chance.choice(CHANGES),
        VRAMTAP_MAX_SIZE=["8KiB", "1GiB"][seed % 2],
        SIM_NVML_PID_OFFSET=7 * (seed // 2),
    )
    report = json.loads(vramtap("report", run.traces, "--json").stdout)["processes"][0]
    for device, need in zip(report["devices"], run.fit(), strict=True):
        for required in (device["required"], need["required"]):
            assert required["at_least"] >= device["allocated"]["peak"]
