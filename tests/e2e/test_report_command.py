"""vramtap report: choosing a run, a process, a device and an instant."""

import ctypes
import json
import os
import re
from pathlib import Path

import pytest
from e2e_harness import GIB, MIB, PYTHON, SOURCES, lines, only, shell, uuid_of


def trace_python(machine, source, *arguments, name="train.py", **variables):
    (machine.folder / name).write_text(f"from driver import *; use_cuda()\n{source}")
    machine.succeed([*PYTHON, name, *arguments], **{"PYTHONPATH": SOURCES, **variables})


@pytest.mark.parametrize(
    ("instant", "sizes"), [("peak", [5, 1]), ("oom", [3, 1]), ("exit", [2, 1])]
)
def test_at_chooses_the_instant_of_the_sites(machine, instant, sizes):
    source = (
        "allocate(1 << 30)\n"
        "cuda.cuMemFree_v2(allocate(5 << 30))\n"
        "held = allocate(3 << 30)\n"
        "assert cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 6 << 30) == 2\n"
        "cuda.cuMemFree_v2(held)\n"
        "allocate(2 << 30)\n"
    )
    trace_python(machine, source)
    device = machine.device("--at", instant)
    assert [site["bytes"] for site in device["sites"]] == [size * GIB for size in sizes]
    assert device["allocated"]["peak"] == 6 * GIB


def test_one_line_in_a_loop_is_one_site(machine):
    trace_python(machine, "for _ in range(500):\n    allocate(3)\n")
    site = only(machine.device()["sites"])
    assert (site["bytes"], site["count"]) == (1500, 500)


def installed_package(machine):
    """Moves the ctypes driver into site-packages, so that a script's lines are the user's."""
    packages = machine.folder / "site-packages"
    packages.mkdir()
    (packages / "driver.py").write_text((SOURCES / "driver.py").read_text())
    return packages


def test_top_folds_the_smaller_sites_and_keeps_their_bytes(machine):
    source = "".join(f"allocate({size} << 20)\n" for size in (10, 60, 30, 20, 50, 40))
    trace_python(machine, source, PYTHONPATH=installed_package(machine))
    text = machine.text("--top", "2")
    assert re.findall(r"(\d+)\.0 MiB .* train\.py:(\d)", text) == [("60", "3"), ("50", "6")]
    assert re.search(r"100 MiB .* 4 more sites", text)
    assert len(machine.device()["sites"]) == 6


def test_own_makes_an_installed_package_the_user_s_code(machine):
    trace_python(machine, "allocate(1000)\n", PYTHONPATH=installed_package(machine))
    for options, file in [([], "train.py"), (["--own", "driver"], "driver.py")]:
        assert only(machine.device(*options)["sites"])["user_frame"]["file"].endswith(file)


@pytest.fixture(scope="module")
def ranks(new_machine):
    """Rank N has allocated N + 1 MiB on device N. Gives the machine and the pids."""
    machine = new_machine()
    pids = []
    for rank in (0, 1):
        script = lines(f"quiet context {rank}", f"quiet alloc a {rank + 1}M", "pid")
        pids.append(machine.succeed(shell(), script, RANK=rank, SIM_DEVICES=2).split()[1])
    return machine, pids


@pytest.mark.parametrize("rank", [0, 1])
def test_rank_pid_and_device_each_select(ranks, rank):
    machine, pids = ranks
    for option, value in [
        ("--rank", rank),
        ("--pid", pids[rank]),
        ("--device", rank),
        ("--device", uuid_of(rank)),
    ]:
        assert machine.device(option, str(value))["allocated"]["peak"] == (rank + 1) * MIB


def test_a_selection_that_matches_nothing_lists_what_there_is(ranks):
    machine, pids = ranks
    result = machine.vramtap("report", "run", "--rank", "7")
    assert result.outcome == (2, "")
    assert all(pid in result.stderr for pid in pids)


@pytest.mark.parametrize(
    "options",
    [
        ["--at", "oom"],
        ["--at", "noon"],
        ["--top", "-1"],
        ["--pid", "me"],
        ["--device", "9"],
        ["--brief", "--json"],
    ],
    ids=" ".join,
)
def test_an_option_that_cannot_be_met_gets_status_2(ranks, options):
    result = ranks[0].vramtap("report", "run", *options)
    assert result.outcome == (2, "")
    assert result.stderr.startswith("vramtap: ")


def test_one_file_is_a_run_and_a_file_named_twice_counts_once(ranks):
    machine, _ = ranks
    file = machine.traces()[0]
    assert len(machine.processes(run=file)) == 1
    assert len(machine.processes(file)) == 2


def test_the_newest_run_here_is_the_default(machine):
    for name, day in [("a", 1), ("b", 3), ("c", 2)]:
        machine.play(f"alloc a {day}G", VRAMTAP_OUT=name)
        for path in [machine.folder / name, *(machine.folder / name).iterdir()]:
            os.utime(path, (day * 86400, day * 86400))
    assert re.search(r"allocated +3\.00 GiB", machine.vramtap("report").stdout)


def test_control_characters_in_names_never_reach_the_text(machine):
    odd = "a\x1b[31m\x07\r\x7f\x9b\u202eb"
    source = (
        f"code = allocate.__code__.replace(co_name={odd!r}, co_filename={odd!r})\n"
        f"if hasattr(code, 'co_qualname'): code = code.replace(co_qualname={odd!r})\n"
        "allocate.__code__ = code\n"
        "allocate(1000)\n"
    )
    trace_python(machine, source, odd, b"\xff\x9b", name="t\x1b.py", VRAMTAP_OUT=odd)
    assert only(machine.device(run=odd)["sites"])["user_frame"]["function"] == odd
    texts = [machine.text(*options, run=odd) for options in ([], ["--brief"], ["--json"])]
    texts.append(machine.vramtap("report", f"missing{odd}").stderr)
    for text in texts:
        assert re.findall("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text) == []


def test_the_trace_holds_only_the_variables_on_the_allow_list(machine):
    kept = {"LOCAL_RANK": "3", "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64"}
    others = {name: "do-not-record" for name in ("HF_TOKEN", "SLURM_JWT", "PYTORCH_KEY", "HOME")}
    machine.play("alloc a 1", **kept, **others)
    assert machine.process()["variables"] == kept
    contents = decompressed(only(machine.traces()).read_bytes())
    assert b"max_split_size_mb:64" in contents
    assert b"do-not-record" not in contents


def decompressed(trace):
    """All chunks of a closed trace, read as the format's documentation says."""
    file_header, chunk_header, trailer = 12, 16, 16
    frames, offset = b"", file_header
    while offset < len(trace) - trailer:
        stored = int.from_bytes(trace[offset + 4 : offset + 8], "little")
        offset += chunk_header + stored
        frames += trace[offset - stored : offset]
    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    plain = ctypes.create_string_buffer(16 * MIB)
    size = decompress(plain, len(plain), frames, len(frames))
    assert size > 0
    return plain[:size]


@pytest.mark.parametrize(
    ("file", "is_users"),
    [
        ("/tmp/torch_geometric.nn.conv.gcn_conv_GCNConv_propagate_k3_x9a0b.py", False),
        ("/scratch/7/__main___Conv_propagate_k3_x9a0b.py", False),
        ("/tmp/tmpk3_x9a0b/module.py", False),
        ("/tmp/project/train_resnet50.py", True),
        ("/tmp/ipykernel_41/1234567890.py", True),
    ],
)
def test_code_that_a_library_writes_to_a_temporary_file_is_not_the_users(machine, file, is_users):
    source = (
        f"allocate.__code__ = allocate.__code__.replace(co_filename={file!r})\nallocate(1000)\n"
    )
    trace_python(machine, source)
    assert (only(machine.device()["sites"])["user_frame"]["file"] == file) == is_users


def test_json_with_top_lists_the_largest_sites_and_sums_up_the_rest(machine):
    machine.play("alloc a 100M", "pitch b 1M 40", "alloc-async c 8M")
    whole = only(only(machine.report()["processes"])["devices"])
    assert [site["bytes"] for site in whole["sites"]] == [100 * MIB, 40 * MIB, 8 * MIB]
    assert "left_out" not in whole
    for top, count, size in ((1, 2, 48 * MIB), (5, 0, 0)):
        report = json.loads(machine.text("--json", "--top", str(top)))
        device = only(only(report["processes"])["devices"])
        assert device.pop("left_out") == {
            "added_sites": {"count": 0, "bytes": 0},
            "sites": {"count": count, "bytes": size},
        }
        assert device == whole | {"sites": whole["sites"][:top]}


def test_json_that_is_written_in_many_pieces_is_laid_out_as_one_document(machine):
    run = Path(__file__).parents[1] / "fixtures/format-2/llama-fsdp2-after_backward"
    text = machine.text("--json", run=run)
    assert len(text) > 200_000
    # Python and C++ may spell a fraction in different ways.
    fraction = re.compile(r"\d+\.\d+(e-\d+)?|\d+e-\d+")
    assert (
        fraction.sub("0", text) == fraction.sub("0", json.dumps(json.loads(text), indent=1)) + "\n"
    )
