"""The oracle itself, with no vramtap: each script does to the allocator what it is meant to do."""

import pytest
import torch_scripts as scripts
from torch_scripts import MIB
from torch_workload import BACKENDS, CAPACITY, DEVICES

caching_backends = pytest.mark.parametrize("backend", ["native", "expandable"])
all_backends = pytest.mark.parametrize("backend", BACKENDS)


@pytest.mark.parametrize(
    ("backend", "reserved"),
    [("native", 14 * MIB), ("expandable", 22 * MIB), ("async", 32 * MIB), ("uncached", 0)],
)
def test_each_back_end_reserves_in_its_own_way(run, reserved):
    script = f"alloc a 1000 weights\nalloc b {11 * MIB} weights"
    assert run(script, traced=False).devices[0]["torch"]["reserved"]["current"] == reserved


@caching_backends
def test_a_block_used_on_another_stream_waits_for_a_sync(run):
    own = run(scripts.DEFERRED_FREES, traced=False).devices[0]["torch"]
    assert own["pending"] == {"current": 20 * MIB, "peak": 40 * MIB}


@caching_backends
def test_a_full_card_makes_the_allocator_flush_its_cache_and_retry(run):
    own = run(scripts.RETRY_AFTER_FLUSH, traced=False).devices[0]["torch"]
    assert (own["num_alloc_retries"], own["num_ooms"]) == (1, 0)


@all_backends
def test_an_oom_is_caught_and_the_script_goes_on(run):
    tally = run(scripts.THREE_INSTANTS, traced=False).devices[0]["script"]
    assert tally["refused"] == [2 * CAPACITY]
    assert tally["asked"] == {"current": 40 * MIB, "peak": 240 * MIB}


@caching_backends
def test_a_private_pool_has_segments_of_its_own(run, workload):
    if workload.release < (2, 1):
        pytest.skip("before PyTorch 2.1 a private pool needs a real capture")
    own = run(scripts.PRIVATE_POOL, traced=False).devices[0]["torch"]
    assert own["reserved"]["peak"] == 82 * MIB
    assert own["reserved"]["current"] <= 40 * MIB


@all_backends
def test_a_single_threaded_script_prints_the_same_each_time(run, backend):
    (script,) = scripts.random_scripts(1, threads=1, raw=backend != "uncached")
    # The blank line makes it another run, rather than the remembered one.
    first, second = run(script, traced=False), run(script + "\n", traced=False)
    assert (first.devices, first.stderr) == (second.devices, second.stderr)


@all_backends
@pytest.mark.parametrize("threads", [1, 4])
def test_random_scripts_fill_every_device_and_leave_blocks_alive(run, backend, threads):
    random = scripts.random_scripts(1, threads=threads, raw=backend != "uncached")
    devices = run(*random, traced=False).devices
    assert len(devices) == DEVICES
    for device in devices.values():
        tally = device["script"]
        assert tally["allocations"] > 300
        assert tally["asked"]["current"] > 0
        assert tally["asked"]["peak"] > CAPACITY // 2
        assert tally["refused"]
        if backend in ("native", "expandable"):
            assert device["torch"]["requested"]["current"] >= tally["asked"]["current"]
            assert device["torch"]["allocations"] == tally["allocations"]
            assert device["torch"]["num_ooms"] == len(tally["refused"])
            assert device["torch"]["pending"]["peak"] > 0
