"""Exact figures for each kind of memory, by each way into the driver."""

import pytest
from e2e_harness import GIB, MIB, POOL_STEP, ROUTES, figure, lines, only, shell, site_of, uuid_of

NOTHING = (0, 0)


def pool(device, name):
    return only([pool for pool in device["pools"] if pool["name"] == name])


@pytest.mark.parametrize("route", ROUTES)
def test_every_kind_of_memory_counts_once_by_every_route(machine, route):
    kinds = [
        ("alloc {} 1000", "free {}"),
        ("pitch {} 600 10", "free {}"),  # rows of 1024
        ("array {} 30 20", "destroy-array {}"),
        ("array3d {} 5 6 7", "destroy-array {}"),
        ("mipmap {} 8 8 3", "destroy-mipmap {}"),
        ("create {} 2M", "release {}"),
        ("alloc-async {} 3000", "free-async {}"),
        ("alloc-from {} 4000 p", "free-async {}"),
        ("managed {} 50000", "free {}"),
        ("pinned {} 4096", "free-pinned {}"),
        ("host-alloc {} 8192", "free-pinned {}"),
        ("register {} 16384", "unregister {}"),
        ("external-buffer {} e", "free {}"),
    ]
    machine.play(
        "pool p",
        "external e 70000",
        *(make.format("kept") for make, _ in kinds),
        *(make.format(index) for index, (make, _) in enumerate(kinds)),
        *(drop.format(index) for index, (_, drop) in enumerate(kinds)),
        "node-graph g a 5000",
        "launch g",
        route=route,
    )
    direct = [1000, 10240, 30 * 20 * 4, 5 * 6 * 7 * 4, (64 + 16 + 4) * 4, 2 * MIB]
    each = sum(direct) + 3000 + 4000
    device = machine.device()
    assert figure(device, "allocated") == (2 * each, each + 5000)
    assert figure(device, "reserved") == (sum(direct) + 3 * POOL_STEP,) * 2
    assert figure(device, "managed") == (100000, 50000)
    assert figure(device, "pinned") == (2 * 28672, 28672)
    assert figure(device, "imported") == (140000, 70000)
    assert (device["allocations"], device["frees"]) == (17, 8)
    assert machine.process()["warnings"] == []


def test_a_device_is_named_as_the_driver_names_it(machine):
    machine.play(SIM_CAPACITY=3 * GIB)
    device = machine.device()
    assert (device["name"], device["uuid"]) == ("Simulated GPU", uuid_of(0))
    assert (device["total"], figure(device, "allocated")) == (3 * GIB, NOTHING)


def test_the_peak_is_the_highest_sum_and_not_the_sum_of_all(machine):
    machine.play("alloc a 2G", "alloc b 3G", "free a", "alloc c 1G", "free b", "free c")
    device = machine.device()
    assert figure(device, "allocated") == figure(device, "reserved") == (5 * GIB, 0)


def test_threads_that_reuse_each_others_addresses_leave_the_books_balanced(machine):
    spawns = [f"quiet spawn repeat 3000 alloc a{n} 100 ; free a{n}" for n in range(4)]
    machine.play(*spawns, "join")
    device = machine.device()
    assert (device["allocations"], device["frees"]) == (12000, 12000)
    assert figure(device, "allocated") in [(size, 0) for size in (100, 200, 300, 400)]
    assert machine.process()["warnings"] == []


@pytest.mark.parametrize("make", ["alloc", "alloc-async"])
@pytest.mark.parametrize("drop", ["free", "free-async"])
def test_either_free_ends_either_allocation(machine, make, drop):
    machine.play(f"{make} a 1M", f"{drop} a", "sync")
    device = machine.device()
    assert figure(device, "allocated") == (MIB, 0)
    assert device["reserved"]["current"] == 0


@pytest.mark.parametrize(
    ("commands", "reserved"),
    [
        (["free-async a"], 3),
        (["free-async a", "sync"], 0),
        (["stream s", "free-async a s", "sync s"], 0),
        (["threshold p 32M", "free-async a", "sync"], 1),
        (["threshold p max", "free-async a", "sync"], 3),
        (["threshold p max", "free-async a", "sync", "trim p 64M"], 2),
        (["threshold p max", "free-async a", "destroy-pool p"], 0),
    ],
    ids=lambda value: "; ".join(value) if isinstance(value, list) else None,
)
def test_reserved_follows_what_a_pool_holds(machine, commands, reserved):
    machine.play("pool p", "alloc-from a 70M p", *commands)
    device = machine.device()
    for holder in (device, pool(device, "cuda_async")):
        assert figure(holder, "allocated") == (70 * MIB, 0)
        assert figure(holder, "reserved") == (3 * POOL_STEP, reserved * POOL_STEP)


def test_a_destroyed_pool_stays_reserved_until_its_last_block_is_freed(machine):
    machine.play("pool p", "alloc-from a 32M p", "destroy-pool p")
    device = machine.device()
    assert figure(device, "allocated") == figure(device, "reserved") == (POOL_STEP, POOL_STEP)


def test_a_destroyed_pool_is_gone_with_its_last_block(machine):
    machine.play("pool p", "alloc-from a 32M p", "destroy-pool p", "free-async a", "sync")
    device = machine.device()
    assert figure(device, "allocated") == figure(device, "reserved") == (POOL_STEP, 0)


def test_a_pool_on_another_device_is_charged_there(machine):
    machine.play("pool p device 1", "alloc-from a 1M p", SIM_DEVICES=2)
    assert figure(machine.device("--device", uuid_of(0)), "reserved") == NOTHING
    assert figure(machine.device("--device", uuid_of(1)), "reserved") == (POOL_STEP, POOL_STEP)


@pytest.mark.parametrize("commands", [["create h 2M host"], ["pool p host", "alloc-from a 2M p"]])
def test_memory_on_the_host_is_pinned_and_not_reserved(machine, commands):
    machine.play(*commands)
    device = machine.device()
    assert figure(device, "pinned") == (2 * MIB, 2 * MIB)
    assert figure(device, "allocated") == figure(device, "reserved") == NOTHING


@pytest.mark.parametrize(
    ("route", "streams"), [("proc2", 1), ("dlsym", 1), ("per-thread", 2), ("dlsym-per-thread", 2)]
)
def test_stream_0_is_one_stream_for_each_thread_only_in_the_per_thread_forms(
    machine, route, streams
):
    machine.play("alloc-async a 1", "thread alloc-async b 2", route=route)
    device = machine.device()
    assert len({only(site_of(device, size)["streams"]) for size in (1, 2)}) == streams


@pytest.mark.parametrize(
    ("commands", "alive"),
    [
        (["release h"], True),
        (["unmap m"], True),
        (["release h", "unmap m"], False),
        (["unmap m", "release h"], False),
        (["retain r m", "release h", "unmap m"], True),
        (["retain r m", "release h", "unmap m", "release r"], False),
        (["release h", "retain r m", "unmap m"], True),
        (["map n h", "release h", "unmap m"], True),
        (["map n h", "release h", "unmap m", "unmap n"], False),
        (["unmap m", "remap m h", "release h"], True),
    ],
    ids=lambda value: "; ".join(value) if isinstance(value, list) else None,
)
def test_virtual_memory_lives_while_a_handle_or_a_mapping_does(machine, commands, alive):
    machine.play("create h 4M", "map m h", *commands)
    device = machine.device()
    expected = (4 * MIB, 4 * MIB if alive else 0)
    assert figure(device, "allocated") == figure(device, "reserved") == expected


def test_one_unmap_ends_every_mapping_in_its_range(machine):
    sizes = {"a": 2, "b": 4, "c": 8}
    machine.play(
        *(f"create {name} {size}M" for name, size in sizes.items()),
        "map m a b c",
        *(f"release {name}" for name in sizes),
        "unmap m 6M",
    )
    assert figure(machine.device(), "reserved") == (14 * MIB, 8 * MIB)


def test_virtual_memory_from_a_thread_with_no_context_goes_to_the_device_it_names(machine):
    machine.succeed(shell(), lines("init", "bare-thread create h 2M device 1"), SIM_DEVICES=2)
    device = machine.device()
    assert (device["uuid"], figure(device, "allocated")) == (uuid_of(1), (2 * MIB, 2 * MIB))


def test_an_array_with_deferred_mapping_holds_nothing(machine):
    machine.play("array3d r 64 64 64 deferred")
    assert figure(machine.device(), "reserved") == NOTHING


CAPTURE = ["stream s", "capture s", "alloc-async a 40M s", "end-capture g s"]
NODE = ["stream s", "node-graph g a 40M"]


@pytest.mark.parametrize("graph", [CAPTURE, NODE], ids=["captured", "built"])
@pytest.mark.parametrize(
    ("commands", "allocated", "reserved"),
    [
        ([], (0, 0), (0, 0)),
        (["upload g"], (0, 0), (64, 64)),
        (["launch g"], (40, 40), (64, 64)),
        (["launch g", "free a"], (40, 0), (64, 64)),
        (["launch g s", "free-async a s", "sync s"], (40, 0), (64, 64)),
        (["launch g", "free a", "launch g", "free a", "graph-trim"], (40, 0), (64, 0)),
    ],
    ids=lambda value: "; ".join(value) if isinstance(value, list) else "",
)
def test_a_graph_takes_memory_at_launch_and_keeps_it_until_trimmed(
    machine, graph, commands, allocated, reserved
):
    machine.play(*graph, *commands)
    device = machine.device()
    assert figure(device, "allocated") == tuple(size * MIB for size in allocated)
    assert figure(device, "reserved") == tuple(size * MIB for size in reserved)
    assert machine.process()["warnings"] == []


def test_an_allocation_node_is_charged_to_the_device_it_names(machine):
    machine.play("node-graph g a 1M device 1", "launch g", SIM_DEVICES=2)
    assert figure(machine.device("--device", uuid_of(1)), "allocated") == (MIB, MIB)


def test_another_process_s_memory_is_imported_and_not_allocated(machine):
    owner = machine.start(shell())
    owner.do("context 0", "alloc a 3M", "ipc-export handle a")
    machine.play("ipc-open a handle", "ipc-close a")
    device = machine.device()
    assert figure(device, "imported") == (3 * MIB, 0)
    assert figure(device, "allocated") == figure(device, "reserved") == NOTHING


def test_an_imported_handle_counts_once_it_is_mapped(machine):
    machine.play("create h 2M", "export f h", "import i f", "map m i", "unmap m", "release i")
    device = machine.device()
    assert figure(device, "imported") == (2 * MIB, 0)
    assert figure(device, "allocated") == (2 * MIB, 2 * MIB)
