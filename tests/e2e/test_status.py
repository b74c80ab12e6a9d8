"""`vramtap status`: who holds each card now, with no trace."""

import json
import re
import sys
import unicodedata

import pytest
from e2e_harness import GIB, OVERHEAD, SOURCES, only, shell, uuid_of

CARD = 8 * GIB
HOLDER = "from driver import *; use_cuda(); print('ready', flush=True); input()  # hunter2"


def status(machine, *options, **variables):
    result = machine.vramtap("status", *options, **variables)
    assert (result.status, result.stderr) == (0, "")
    return result.stdout


def devices(machine, **variables):
    return json.loads(status(machine, "--json", **variables))["devices"]


def hold(machine, *commands, **variables):
    job = machine.start(shell(), **variables)
    job.do(*commands)
    return job


def holder_named(machine, title):
    job = machine.start(["bash", "-c", 'exec -a "$0" "$@"', title, *shell()])
    job.do("context 0")
    return only(only(devices(machine))["holders"])


@pytest.fixture(scope="module")
def busy(new_machine):
    """Three cards: one with two holders, one with none, and one with one."""
    machine = new_machine()
    small = hold(machine, "context 0", "alloc a 1G", "context 2", "alloc b 2G", SIM_DEVICES=3)
    large = hold(machine, "context 0", "alloc a 4G", SIM_DEVICES=3)
    return machine, small.pid, large.pid


def test_json_gives_each_card_with_its_holders_largest_first(busy):
    machine, small, large = busy
    found = devices(machine, SIM_DEVICES=3)
    assert [(one["index"], one["uuid"], one["total"], one["free"]) for one in found] == [
        (0, uuid_of(0), CARD, 3 * GIB - 2 * OVERHEAD),
        (1, uuid_of(1), CARD, CARD),
        (2, uuid_of(2), CARD, 6 * GIB - OVERHEAD),
    ]
    assert [[(one["pid"], one["bytes"]) for one in card["holders"]] for card in found] == [
        [(large, 4 * GIB + OVERHEAD), (small, GIB + OVERHEAD)],
        [],
        [(small, 2 * GIB + OVERHEAD)],
    ]


def test_text_gives_each_card_with_its_holders_largest_first(busy):
    machine, small, large = busy
    text = re.sub(r"(GPU \d) .*:", r"\1:", status(machine, SIM_DEVICES=3))
    assert [" ".join(line.split()) for line in text.splitlines() if line] == [
        "GPU 0: 2.50 GiB free of 8.00 GiB",
        f"4.25 GiB cuda-shell (pid {large})",
        f"1.25 GiB cuda-shell (pid {small})",
        "GPU 1: 8.00 GiB free of 8.00 GiB",
        "GPU 2: 5.75 GiB free of 8.00 GiB",
        f"2.25 GiB cuda-shell (pid {small})",
    ]
    assert list(machine.folder.iterdir()) == []


def test_a_holder_that_cannot_be_seen_from_a_container_has_no_name(machine):
    offset = 5_000_000  # above any real pid
    job = hold(machine, "context 0", "alloc a 1G")
    holder = only(only(devices(machine, SIM_NVML_PID_OFFSET=offset))["holders"])
    assert (holder["pid"], holder["name"]) == (job.pid + offset, None)
    assert f"1.25 GiB  pid {job.pid + offset}\n" in status(machine, SIM_NVML_PID_OFFSET=offset)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["-u", "-X", "utf8", "jobs/train.py", "--token", "hunter2"], " train.py"),
        (["-m", "jobs.train", "hunter2"], " jobs.train"),
        (["-c", HOLDER], ""),
        (["-uc", HOLDER], ""),
        ([f"-c{HOLDER}", "hunter2"], ""),
    ],
    ids=["script", "module", "-c", "-uc", "-cCODE"],
)
def test_a_python_holder_is_named_by_its_script_and_never_by_arguments(machine, arguments, shown):
    (machine.folder / "jobs").mkdir()
    (machine.folder / "jobs/train.py").write_text(HOLDER)
    job = machine.start([sys.executable, "-S", "-B", *arguments], PYTHONPATH=SOURCES)
    assert job.read_line() == "ready"
    program = sys.executable.rpartition("/")[2]
    assert only(only(devices(machine))["holders"])["name"] == program + shown
    assert "hunter2" not in status(machine)


@pytest.mark.parametrize("title", ["server --token hunter2", "/opt/server --key /keys/hunter2"])
def test_a_title_that_a_holder_gave_itself_is_cut_before_its_arguments(machine, title):
    assert holder_named(machine, title)["name"] == "server"


def test_control_characters_in_a_holder_s_name_never_reach_the_terminal(machine):
    assert holder_named(machine, "job\x1b[2J\a\r\n\x7f\x9bend")["name"].startswith("job")
    assert re.search(r"job.*end \(pid", status(machine))
    for text in (status(machine), status(machine, "--json")):
        assert {letter for letter in text if unicodedata.category(letter) == "Cc"} == {"\n"}


def test_a_machine_without_cards_says_so(machine):
    assert status(machine, SIM_DEVICES=0) == "NVML shows no GPU.\n"
    assert devices(machine, SIM_DEVICES=0) == []


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_without_nvml_the_error_names_it_and_what_to_check(machine, options):
    # A file that cannot be loaded also hides a real NVML on this machine.
    (machine.folder / "libnvidia-ml.so.1").write_text("not a library")
    result = machine.vramtap("status", *options, LD_LIBRARY_PATH=machine.folder)
    assert result.status > 0
    assert result.stdout == ""
    assert re.fullmatch(r"vramtap: .*NVML.*nvidia-smi.*", only(result.stderr.splitlines()))
