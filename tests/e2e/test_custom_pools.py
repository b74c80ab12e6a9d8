"""vramtap.h: a program's own pools and marks. Memory that is sized to the card, or unmapped."""

import json
import subprocess

import pytest
from diff_runs import job
from e2e_harness import BUILD, GIB, MIB, STAGE, figure, only

ARENA = BUILD / "examples/arena"


def pools_of(device):
    return {pool["name"]: pool for pool in device["pools"]}


def test_an_arena_is_a_pool_whose_sites_are_its_callers(machine):
    assert machine.unharmed([ARENA]).stdout == "3 frames\n"
    device = machine.device()
    pool = only(device["pools"])
    assert (pool["name"], pool["detail"], pool["nested"]) == ("arena", "blocks", False)
    assert figure(pool, "allocated") == figure(device, "allocated") == (128 * MIB, 0)
    assert figure(pool, "reserved") == figure(device, "reserved") == (256 * MIB, 0)
    assert [
        (site["bytes"], site["user_frame"]["function"], site["called"]) for site in device["sites"]
    ] == [(size * MIB, "render_frame", "Arena::allocate") for size in (96, 32)]


@pytest.mark.parametrize("compiler", [["gcc", "-xc", "-std=c99"], ["g++", "-xc++", "-std=c++11"]])
def test_the_header_is_strict_c_and_does_nothing_without_the_library(machine, compiler):
    source = """#include <vramtap.h>
        int main(void) {
          errno = 33;
          vramtap_mark("one");
          return (int)vramtap_pool("mine") + (errno != 33) + (dlerror() != 0);
        }"""
    options = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-O2", "-fno-pie", "-no-pie"]
    program = machine.folder / "program"
    command = [*compiler, *options, f"-I{STAGE}/include", "-", "-o", program, "-ldl"]
    subprocess.run(command, input=source, text=True, check=True)
    assert machine.plain([program]).status == 0
    assert not machine.traces()
    assert machine.traced([program]).status == 16  # the first number of a pool
    assert only(machine.process()["marks"])["name"] == "one"


def test_a_block_claims_the_allocation_that_it_is_in(machine):
    job(
        machine,
        """
        start = allocate(64 * MIB)
        Pool("own").take(start + MIB, 1000)
    """,
    )
    device = machine.device()
    assert figure(device, "allocated") == (1000, 1000)
    assert figure(only(device["pools"]), "reserved") == (64 * MIB, 64 * MIB)


def test_a_pool_inside_another_counts_once_and_names_its_parent(machine):
    job(
        machine,
        """
        outer, inner, part = Pool("outer"), Pool("inner"), Pool("part")
        start = allocate(64 * MIB)
        outer.add(start, 64 * MIB)
        outer.take(start, 16 * MIB)
        inner.take(start, 3 * MIB)
        shared = allocate(32 * MIB)
        part.add(shared, 8 * MIB)
        part.take(shared, 2 * MIB)
    """,
    )
    device = machine.device()
    pools = pools_of(device)
    assert figure(device, "allocated") == (48 * MIB, 48 * MIB)
    assert figure(device, "reserved") == (96 * MIB, 96 * MIB)
    assert [
        (pool["nested"], pool["parent"], pool["allocated"]["peak"], pool["reserved"]["peak"])
        for pool in (pools["inner"], pools["part"])
    ] == [(True, "outer", 3 * MIB, 3 * MIB), (True, None, 2 * MIB, 8 * MIB)]
    assert "inside outer" in machine.text()


def test_blocks_end_with_their_memory_and_what_is_not_on_a_device_is_ignored(machine):
    job(
        machine,
        """
        import ctypes
        pool = Pool("careless")
        start = allocate(64 * MIB)
        pool.add(start, 64 * MIB)
        pool.take(start, MIB)
        pool.take(4096, 1 << 60)
        pool.free(12345)
        pool.number = 99
        pool.take(start + MIB, MIB)
        cuda.cuMemFree_v2(start)
    """,
    )
    process = machine.process()
    device = only(process["devices"])
    assert process["warnings"] == []
    assert figure(device, "allocated") == (MIB, 0)
    assert figure(only(device["pools"]), "reserved") == (64 * MIB, 0)


def test_a_name_is_one_pool_and_there_are_only_so_many(machine):
    output = job(
        machine,
        """
        print(Pool("a").number == Pool("a").number, Pool("b" * 63).number == Pool("b" * 99).number)
        print([Pool(str(index)).number for index in range(239)][-2:])
    """,
    )
    assert output == "True True\n[255, 0]\n"


def test_a_report_can_be_taken_at_the_last_mark_of_a_name(machine):
    job(
        machine,
        """
        allocate(MIB)
        mark("step")
        passing = allocate(2 * MIB)
        mark("step")
        mark("\\x1b[2J")
        cuda.cuMemFree_v2(passing)
        allocate(8 * MIB)
    """,
    )
    assert [site["bytes"] for site in machine.device("--at", "mark:step")["sites"]] == [
        2 * MIB,
        MIB,
    ]
    marks = machine.process()["marks"]
    assert [only(mark["devices"])["allocated"] for mark in marks] == [MIB, 3 * MIB, 3 * MIB]
    text = machine.text("--at", "mark:step")
    assert "Alive at the mark step" in text
    assert "\x1b" not in text
    result = machine.vramtap("report", machine.out, "--at", "mark:stop")
    assert result.status == 2
    assert "no mark 'stop'" in result.stderr and "step" in result.stderr
    assert "\x1b" not in result.stderr


def test_of_many_marks_the_summary_keeps_some_and_any_can_be_reported(machine):
    job(
        machine,
        """
        for index in range(600):
            allocate(1)
            mark(str(index))
    """,
    )
    process = machine.process("--at", "mark:299")
    assert (process["mark_count"], len(process["marks"])) == (600, 256)
    assert only(process["devices"])["at"]["allocated"] == 300


def test_blocks_whose_memory_is_unmapped_leave_the_totals_until_it_is_back(machine):
    job(
        machine,
        """
        pool, start = Pool("server"), reserve(64 * MIB)
        back(start, 64 * MIB)
        pool.add(start, 64 * MIB)
        pool.take(start, 40 * MIB)
        pool.take(start + 40 * MIB, 8 * MIB)
        unmap(start, 64 * MIB)
        mark("asleep")
        pool.free(start + 40 * MIB)
        back(start, 64 * MIB)
    """,
    )
    assert machine.device("--at", "mark:asleep")["at"] | {"time": 0} == {
        "time": 0,
        "allocated": 0,
        "reserved": 0,
    }
    device = machine.device("--at", "exit")
    assert figure(device, "unmapped") == (48 * MIB, 0)
    assert figure(device, "allocated") == (48 * MIB, 40 * MIB)
    assert figure(only(device["pools"]), "reserved") == (64 * MIB, 64 * MIB)
    assert (device["allocations"], device["frees"]) == (2, 1)
    assert only(device["sites"])["pool"] == "server"


def test_a_need_that_follows_the_card_is_said_to_and_is_only_bounded(machine):
    job(
        machine,
        """
        allocate(1024 * MIB)
        free = tell_free()
        for _ in range(4):
            allocate(free // 5)
    """,
    )
    follows = machine.device()["follows_card"]
    assert follows["bytes"] == follows["free"] // 5 * 4
    assert follows["frames"][-1]["line"] == 6
    assert "seems to follow the card's size" in machine.text("--brief")
    statuses = [
        machine.vramtap("fit", machine.out, "--free", size).status for size in ("1G", "4G", "7G")
    ]
    assert statuses == [1, 3, 0]
    need = only(json.loads(machine.vramtap("fit", machine.out, "--json").stdout)["devices"])
    assert need["required"]["bytes"] - need["required"]["at_least"] == follows["bytes"]


@pytest.mark.parametrize(
    "source", [f"allocate({4 * GIB}); tell_free()", f"tell_free(); allocate({GIB})"]
)
def test_asking_afterwards_or_taking_little_does_not_follow_the_card(machine, source):
    job(machine, source)
    assert machine.device()["follows_card"] is None


WEIGHTS = {
    "of many sizes": "for size in (900, 300, 1200, 600): allocate(size * MIB)",
    "made as vLLM does": "def create_weights(): allocate(750 * MIB)\n"
    "for _ in range(4): create_weights()",
}


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_weights_do_not_follow_the_card_and_a_smaller_cache_after_them_does(machine, weights):
    job(machine, f"tell_free()\n{weights}\nallocate(tell_free() // 2)")
    follows = machine.device()["follows_card"]
    assert follows["bytes"] == follows["free"] // 2
