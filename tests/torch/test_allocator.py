"""vramtap's figures against those of PyTorch's real allocator, to the byte."""

import pytest
import torch_scripts as scripts
from torch_scripts import MIB
from torch_workload import BACKENDS, CAPACITY

all_backends = pytest.mark.parametrize("backend", BACKENDS)
pooled_backends = pytest.mark.parametrize("backend", ["native", "expandable", "async"])
caching_backends = pytest.mark.parametrize("backend", ["native", "expandable"])

# The first release with a trace tracker, which alone shows requested sizes and deferred frees.
TRACKER = (2, 2)

# Seed and number of threads. With threads, no two runs are the same.
RANDOM_RUNS = {"seed1": (1, 1), "seed2": (2, 1), "threads": (3, 4)}
every_random_run = pytest.mark.parametrize("random_scripts", RANDOM_RUNS, indirect=True)
single_threaded = pytest.mark.parametrize("random_scripts", ["seed1", "seed2"], indirect=True)


@pytest.fixture
def random_scripts(request, backend):
    seed, threads = RANDOM_RUNS[request.param]
    # Older versions cache raw_alloc's blocks even when told to cache nothing.
    return scripts.random_scripts(seed, threads=threads, raw=backend != "uncached")


def levels(figure):
    return {"current": figure["current"], "peak": figure["peak"]}


def pytorch_pool(device):
    (pool,) = [pool for pool in device["pools"] if pool["name"] == "pytorch"]
    return pool


def device_pairs(result):
    """Each device as vramtap reports it, and as the workload printed it."""
    reported = {device["index"]: device for device in result.report()["devices"]}
    assert reported.keys() == result.devices.keys()
    return [(reported[index], printed) for index, printed in result.devices.items()]


def only_device(result, *options):
    (device,) = result.report(*options)["devices"]
    return device


def maker(frames):
    """Which of the workload's make_SITE functions the frames pass through."""
    functions = " ".join(frame["function"] or "" for frame in frames)
    names = (*scripts.TENSOR_SITES, "workspace", "direct")
    (name,) = [name for name in names if f"make_{name}" in functions]
    return name


def total_by_maker(device, key="bytes"):
    totals = {}
    for site in device["sites"]:
        name = maker(site["frames"])
        totals[name] = totals.get(name, 0) + site[key]
    return totals


def pool_failures(process):
    return [failure for failure in process["failures"] if failure["source"] == "pool"]


def assert_pool_matches(device, printed):
    pool = pytorch_pool(device)
    assert levels(pool["allocated"]) == printed["torch"]["allocated"]
    assert levels(pool["reserved"]) == printed["torch"]["reserved"]


@pooled_backends
@every_random_run
def test_the_pool_has_pytorchs_own_figures(run, random_scripts):
    for device, printed in device_pairs(run(*random_scripts)):
        assert_pool_matches(device, printed)


@pooled_backends
@every_random_run
def test_segments_count_as_reserved_and_never_as_allocated(run, random_scripts, backend):
    for device, printed in device_pairs(run(*random_scripts)):
        assert levels(device["allocated"]) == printed["torch"]["allocated"]
        reserved = printed["torch"]["reserved"]
        assert device["reserved"]["current"] == reserved["current"]
        if backend == "expandable":
            # A growth that fails half-way holds pages for a moment, which PyTorch does not count.
            assert reserved["peak"] <= device["reserved"]["peak"] <= device["total"]
        else:
            assert device["reserved"]["peak"] == reserved["peak"]


@all_backends
@every_random_run
def test_each_block_is_counted_once(run, random_scripts):
    for device, printed in device_pairs(run(*random_scripts)):
        assert device["allocations"] == printed["script"]["allocations"]
        assert device["frees"] == printed["script"]["frees"]


@all_backends
@every_random_run
@pytest.mark.parametrize(("instant", "level"), [("peak", "peak"), ("exit", "current")])
def test_sites_add_up_to_allocated(run, random_scripts, instant, level):
    devices = run(*random_scripts).report("--at", instant)["devices"]
    assert devices
    for device in devices:
        assert sum(site["bytes"] for site in device["sites"]) == device["allocated"][level] > 0


@all_backends
@single_threaded
def test_tracing_changes_nothing_that_the_program_sees(run, random_scripts):
    traced, bare = run(*random_scripts), run(*random_scripts, traced=False)
    assert traced.devices == bare.devices
    assert traced.stderr == bare.stderr


@pytest.mark.parametrize("backend", ["uncached"])
@single_threaded
def test_with_caching_off_tensors_are_plain_allocations(run, random_scripts):
    for device, printed in device_pairs(run(*random_scripts)):
        assert device["pools"] == []
        assert levels(device["allocated"]) == printed["script"]["asked"]


@pytest.mark.parametrize(
    ("backend", "parent"), [("native", None), ("expandable", None), ("async", "cuda_async")]
)
def test_only_the_async_back_end_has_a_parent_pool(run, parent):
    assert pytorch_pool(only_device(run(scripts.THREE_INSTANTS)))["parent"] == parent


@caching_backends
@every_random_run
def test_pool_failures_number_pytorchs_ooms(run, random_scripts):
    result = run(*random_scripts)
    devices = [failure["device"] for failure in pool_failures(result.report())]
    for index, printed in result.devices.items():
        assert devices.count(index) == printed["torch"]["num_ooms"] > 0


@caching_backends
@single_threaded
def test_pending_is_what_pytorch_holds_back_for_a_stream(run, workload, random_scripts):
    if workload.release < TRACKER:
        pytest.skip("before PyTorch 2.2 nothing shows when a deferred free completes")
    for device, printed in device_pairs(run(*random_scripts)):
        assert levels(pytorch_pool(device)["pending"]) == printed["torch"]["pending"]


@caching_backends
def test_a_deferred_free_is_pending_and_no_longer_allocated(run, workload):
    pool = pytorch_pool(only_device(run(scripts.DEFERRED_FREES)))
    assert levels(pool["allocated"]) == {"current": 0, "peak": 60 * MIB}
    if workload.release < TRACKER:
        assert pool["pending"] is None
    else:
        assert levels(pool["pending"]) == {"current": 20 * MIB, "peak": 40 * MIB}


@all_backends
@pytest.mark.parametrize(
    ("instant", "alive"),
    [
        ("peak", {"weights": 40 * MIB, "activations": 200 * MIB}),
        ("oom", {"weights": 40 * MIB, "gradients": 60 * MIB}),
        ("exit", {"weights": 40 * MIB}),
    ],
    ids=["peak", "oom", "exit"],
)
def test_sites_are_those_alive_at_the_chosen_instant(run, instant, alive):
    assert total_by_maker(only_device(run(scripts.THREE_INSTANTS), "--at", instant)) == alive


@caching_backends
def test_sites_give_the_unrounded_request_beside_the_block_size(run, workload):
    result = run(scripts.ODD_SIZES)
    device = only_device(result)
    assert total_by_maker(device)["weights"] == 1024 + 512
    if workload.release < TRACKER:
        assert {site["requested"] for site in device["sites"]} == {None}
    else:
        requested = total_by_maker(device, "requested")
        assert requested == {"weights": 1001, "activations": 11534341, "workspace": 70000}
        assert sum(requested.values()) == result.devices[0]["torch"]["requested"]["peak"]


@pooled_backends
def test_sites_name_the_streams_that_allocated(run):
    result = run(scripts.TWO_STREAMS)
    handles = result.devices[0]["streams"]
    streams = {}
    for site in only_device(result)["sites"]:
        streams.setdefault(maker(site["frames"]), set()).update(site["streams"])
    assert streams == {"weights": {0}, "activations": {handles["1"], handles["2"]}}


@pooled_backends
def test_direct_allocations_are_added_beside_the_pool(run):
    result = run(scripts.BESIDE_THE_POOL)
    device = only_device(result)
    assert_pool_matches(device, result.devices[0])
    assert levels(device["allocated"]) == {"current": 72 * MIB, "peak": 236 * MIB}
    pools = {maker(site["frames"]): site["pool"] for site in device["sites"]}
    assert pools == {"direct": None, "weights": "pytorch", "activations": "pytorch"}


@caching_backends
@pytest.mark.parametrize(
    ("script", "size"),
    [(scripts.THREE_INSTANTS, 2 * CAPACITY), (scripts.OVER_THE_FRACTION, CAPACITY // 2)],
    ids=["full_card", "memory_fraction"],
)
def test_an_oom_names_its_request_and_its_caller(run, script, size):
    (failure,) = pool_failures(run(script).report())
    assert (failure["device"], failure["bytes"], failure["pool"]) == (0, size, "pytorch")
    assert maker(failure["frames"]) == "activations"


@caching_backends
def test_a_driver_failure_that_a_flush_cures_is_no_oom(run):
    result = run(scripts.RETRY_AFTER_FLUSH)
    process = result.report()
    assert pool_failures(process) == []
    assert {failure["oom"] for failure in process["failures"]} == {False}
    assert_pool_matches(process["devices"][0], result.devices[0])


@pooled_backends
def test_empty_cache_lowers_reserved_though_no_block_event_follows(run):
    result = run(scripts.EMPTIED_CACHE)
    device = only_device(result)
    assert_pool_matches(device, result.devices[0])
    assert device["reserved"]["current"] == 0


@caching_backends
def test_private_pools_count_as_part_of_pytorchs(run, workload):
    if workload.release < (2, 1):
        pytest.skip("before PyTorch 2.1 a private pool needs a real capture")
    result = run(scripts.PRIVATE_POOL)
    assert_pool_matches(only_device(result), result.devices[0])
