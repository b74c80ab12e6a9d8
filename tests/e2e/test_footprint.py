"""Footprint and overhead, and what is said when NVML cannot tell them."""

import pytest
from e2e_harness import GIB, MIB, OVERHEAD, SIM, figure, shell, uuid_of


def test_footprint_is_reserved_plus_overhead_even_at_a_peak_too_short_to_sample(machine):
    machine.play("alloc a 1G", "free a", "alloc-async b 1M", SIM_OVERHEAD=300 * MIB)
    device = machine.device()
    assert device["overhead"] == 300 * MIB
    assert figure(device, "footprint") == (GIB + 300 * MIB, 332 * MIB)


def test_each_context_adds_its_overhead(machine):
    machine.play("create-context c 0")
    assert machine.device()["overhead"] == 2 * OVERHEAD


def test_another_process_on_the_card_is_not_counted(machine):
    machine.start(shell()).do("context 0", "alloc a 1G")
    machine.play("alloc a 1M")
    assert figure(machine.device(), "footprint") == (OVERHEAD + MIB,) * 2


def test_devices_have_nvml_s_numbers_and_not_cuda_s(machine):
    machine.play("alloc a 1M", "context 2", "alloc b 5M", SIM_DEVICES=3, SIM_NVML_REVERSED=1)
    devices = [
        (device["index"], device["uuid"], device["footprint"]["peak"] - OVERHEAD)
        for device in machine.process()["devices"]
    ]
    assert devices == [(0, uuid_of(2), 5 * MIB), (2, uuid_of(0), MIB)]
    assert machine.device("--device", "0")["uuid"] == uuid_of(2)


def assert_unknown_footprint(machine):
    device = machine.device()
    assert (device["footprint"], device["overhead"]) == (None, None)
    assert figure(device, "allocated") == (MIB, MIB)
    rows = [row.split() for row in machine.text().splitlines()]
    assert ["footprint", "unknown", "unknown"] in [row[:3] for row in rows]


@pytest.mark.parametrize(
    "variables", [{"SIM_NVML_PID_OFFSET": 100000}, {"SIM_STATE": None}], ids=["foreign", "none"]
)
def test_footprint_is_unknown_when_nvml_does_not_list_the_pid(machine, variables):
    machine.play("alloc a 1M", **variables)
    assert_unknown_footprint(machine)


def test_footprint_and_index_are_unknown_without_nvml(machine):
    (machine.folder / "libcuda.so.1").symlink_to(SIM / "libcuda.so.1")
    # A file that cannot be loaded also hides a real NVML on this machine.
    (machine.folder / "libnvidia-ml.so.1").write_text("not a library")
    machine.play("alloc a 1M", LD_LIBRARY_PATH=machine.folder)
    assert_unknown_footprint(machine)
    assert machine.device()["index"] is None
