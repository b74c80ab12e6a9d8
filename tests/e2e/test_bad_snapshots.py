"""A pickle is untrusted: nothing in it runs, and what is no snapshot is refused with a cause."""

import collections
import gzip
import os
import pickle

import pytest
from made_snapshots import entry, segment, simple, snapshot

BAD_INPUT = 2


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("was-run",)


def refusal(machine, data, name="bad.pickle"):
    (machine.folder / name).write_bytes(data)
    result = machine.vramtap("report", name)
    assert (result.status, result.stdout) == (BAD_INPUT, "")
    assert result.stderr.startswith(f"vramtap: {name} ")
    return result.stderr


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_that_would_call_a_function_is_refused_by_its_name(machine, protocol):
    assert "asks to import posix.mkdir" in refusal(machine, pickle.dumps(MakesFolder(), protocol))
    assert not (machine.folder / "was-run").exists()


def test_so_is_one_that_is_a_snapshot_in_all_else(machine):
    data = pickle.dumps(simple() | {"more": collections.OrderedDict()})
    assert "asks to import collections.OrderedDict" in refusal(machine, data)


@pytest.mark.parametrize("opcode", [b"R", b"b", b"o", b"Q", b"\x81", b"\x92", b"\x82\x01"])
def test_so_is_each_other_way_to_make_an_object(machine, opcode):
    assert "nothing was imported or run" in refusal(machine, b"\x80\x04NN" + opcode + b".")


def test_the_name_that_it_asks_for_stays_text(machine):
    assert "\x1b" not in refusal(machine, b"\x80\x02c\x1b[2J\nx\n.")


def test_a_file_that_is_cut_anywhere_is_called_cut(machine):
    data = pickle.dumps(simple())
    for length in range(0, len(data), 23):
        assert "is cut short" in refusal(machine, data[:length])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps({"weights": [1.5, b"x", None, 1 << 80]}), "it has no segments"),
        (pickle.dumps([1, 2]), "a segment has no 'total_size'"),
        (pickle.dumps(snapshot([segment(0, 512, total_size=-1)])), "an impossible 'total_size'"),
        (pickle.dumps(snapshot([segment(0, 512, device=300)])), "a device 300"),
        (pickle.dumps(snapshot([], [entry("alloc", 1 << 60, 512)])), "an impossible 'addr'"),
        (pickle.dumps(snapshot([], [{"size": 1}])), "an entry has no 'action'"),
        (pickle.dumps(simple(), 0), "protocol 2 or later"),
        (b"<!DOCTYPE html>", "protocol 2 or later"),
        (b'{"segments": []}', "protocol 2 or later"),
        (b"\x80\x04]h\x07.", "is damaged at byte 5"),
        (b"\x80\x04]r\xff\xff\xff\xff.", "is damaged"),
        (b"\x80\x04}(Nu.", "is damaged"),
        (b"\x80\x04\x8d\xff\xff\xff\xff\xff\xff\xff\x7f", "is cut short"),
        (gzip.compress(pickle.dumps(simple())), "Unpack it with gunzip"),
        (b"PK\x03\x04", "Unpack it with unzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_snapshot_is_refused_with_the_cause(machine, data, cause):
    assert cause in refusal(machine, data)


@pytest.mark.parametrize("width", [1, 2])
def test_nesting_has_a_limit(machine, width):
    def nested(depth):
        more = []
        for _ in range(depth - 2):
            more = [more, 0][:width]
        return pickle.dumps(simple() | {"more": more})

    (machine.folder / "deep.pickle").write_bytes(nested(32))
    assert machine.device(run="deep.pickle")
    assert "nested more than 32 deep" in refusal(machine, nested(33))


def test_size_has_a_limit(machine):
    with (machine.folder / "huge.pickle").open("wb") as sparse:
        sparse.truncate((8 << 30) + 1)
    result = machine.vramtap("report", "huge.pickle")
    assert (result.status, "the limit of 8 GiB" in result.stderr) == (BAD_INPUT, True)


def test_a_small_file_cannot_stand_for_a_huge_snapshot(machine):
    one = segment(0, 512, (512, 1))
    one["blocks"] *= 20_000
    assert "the same data again and again" in refusal(machine, pickle.dumps([one] * 20_000))
    assert "more objects than a snapshot" in refusal(machine, b"\x80\x04" + b"]" * 2_000_000)


def test_a_bad_file_among_ranks_is_left_out_and_no_gate_passes(machine):
    (machine.folder / "run").mkdir()
    (machine.folder / "run/rank0.pickle").write_bytes(pickle.dumps(simple()))
    (machine.folder / "run/rank1.pickle").write_bytes(pickle.dumps(MakesFolder()))
    assert "Left out: run/rank1.pickle asks to import" in machine.text(run="run")
    assert machine.vramtap("check", "run", "--max-allocated", "1G").status == 3
