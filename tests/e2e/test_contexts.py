"""What ends with a context, what outlives it, and which device pays."""

import pytest
from e2e_harness import MIB, OVERHEAD, ROUTES, figure, lines, shell, uuid_of


@pytest.mark.parametrize("ending", ["reset 0", "release-context 0"])
def test_a_context_takes_only_its_own_memory_with_it(machine, ending):
    own = ["alloc a 1000", "array r 8 8", "managed m 10", "pinned p 4096"]
    machine.play(*own, "create h 2M", "alloc-async b 7", ending)
    device = machine.device()
    assert figure(device, "allocated") == (2 * MIB + 7 + 1256, 2 * MIB + 7)
    assert (figure(device, "managed"), figure(device, "pinned")) == ((10, 0), (4096, 0))


def test_a_context_retained_twice_survives_one_release(machine):
    machine.play("context 0", "alloc a 1000", "release-context 0")
    assert figure(machine.device(), "allocated") == (1000, 1000)


def test_counting_goes_on_after_a_reset(machine):
    machine.play(
        "alloc a 1000", "reset 0", "context 0", "alloc b 30", "reset 0", "context 0", "alloc c 2"
    )
    assert figure(machine.device(), "allocated") == (1000, 2)


@pytest.mark.parametrize("route", ROUTES)
def test_destroying_one_context_leaves_the_memory_of_another(machine, route):
    commands = ["alloc a 1000", "create-context c 0", "alloc b 30", "destroy-context c"]
    machine.play(*commands, route=route)
    assert figure(machine.device(), "allocated") == (1030, 1000)


def test_a_free_is_charged_to_the_device_that_allocated(machine):
    machine.play("alloc a 1000", "context 1", "alloc b 30", "free a", SIM_DEVICES=2)
    figures = {one["uuid"]: figure(one, "allocated") for one in machine.process()["devices"]}
    assert figures == {uuid_of(0): (1000, 0), uuid_of(1): (30, 30)}


@pytest.mark.parametrize("ending", ["say returning", "exit 0", "thread exit 0"])
def test_current_is_the_value_before_the_runtime_tears_its_context_down(machine, ending):
    commands = ["context 0", "release-at-exit 0", "alloc a 5M", "alloc b 1M", "free b", ending]
    assert "release-context 0 -> CUDA_SUCCESS" in machine.succeed(shell(), lines(*commands))
    device = machine.device()
    assert figure(device, "allocated") == figure(device, "reserved") == (6 * MIB, 5 * MIB)
    assert device["footprint"]["current"] == OVERHEAD + 5 * MIB
