"""The census's reading of each Python, on a stand-in for CuPy. tests/dry has PyTorch's part."""

import csv
import io
import json
import sys

import pytest
from e2e_harness import MIB, PYTHON, SOURCES, interpreters, only, site_of, wait_until

KEEPING = [*PYTHON, SOURCES / "keeping.py"]
REPLIES = "main() → server.replies[*].memory"

# For each case of retainer_cases.py: how many arrays it has, and the path to them.
CASES = {
    1: (2, "Plain.shared[*]"),
    2: (2, "remembered → lru_cache[*]"),
    4: (2, "history[*]"),
    5: (1, "inline.value"),
    6: (1, "with_dict.late"),
    7: (1, "slotted.second"),
    8: (1, "callback → closure → captured"),
    9: (1, "generator → generate() → pending"),
    10: (1, "coroutine → serve() → request"),
    11: (1, "recent[*]"),
    12: (1, "record['loss']"),
    13: (2, "record[*]"),
    14: (1, "bound.__self__.weights"),
    15: (1, "partial.args[*]"),
    16: (1, "größe"),
    17: (1, "arrays.cache[*]"),
    18: (1, "threading.leftover"),
    21: (1, "errors[*] → fail() → local"),
    22: (1, "dataset[*][*]"),
    24: (1, "main() → results[*]"),
    25: (1, "main() → in_cell"),
    26: (1, "the exception being handled → fail() → local"),
    27: (1, "describe → default of seen[*]"),
    28: (1, "sessions[*]"),
    29: (1, "settings.*"),
    30: (10, "every[*]"),
    31: (1, "serve_twice() → model"),
}


def paths_by_case(machine):
    """From each array's size in KiB to the paths of those arrays."""
    table = machine.vramtap("export", machine.out, "--format", "csv", "-o", "-").stdout
    paths = {}
    for row in csv.DictReader(io.StringIO(table)):
        seen = row["kept_by"].removesuffix(".memory") if row["kept_by_inferred"] == "0" else None
        paths.setdefault(int(row["bytes"]) >> 10, []).append(seen)
    return paths


@pytest.fixture(scope="module", params=interpreters())
def cases(request, new_machine):
    machine = new_machine()
    python = [request.param, "-S", "-B"]
    machine.succeed([*python, SOURCES / "retainer_cases.py", "all"])
    has_gil = machine.plain([*python, "-c", "import sys; print(sys.abiflags)"]).stdout != "t\n"
    return machine, paths_by_case(machine), has_gil


def test_each_way_of_keeping_an_array_has_its_path(cases):
    _, paths, _ = cases
    expected = {case: [path] * count for case, (count, path) in CASES.items()}
    assert {case: paths[case] for case in CASES} == expected
    assert only(paths[23]).startswith("local → (_thread._local)")


def test_garbage_is_named_where_python_lists_all_its_objects(cases):
    _, paths, has_gil = cases
    assert paths[3] == ["a reference cycle → Plain.payload" if has_gil else None] * 50


def test_a_linked_list_has_a_few_paths_however_long_it_is(cases):
    _, paths, _ = cases
    assert paths[20].count("chain.previous.previous…") == 27


def test_a_second_container_is_told_and_an_alias_of_the_first_is_not(cases):
    machine, _, _ = cases
    retainers = {one["bytes"]: one for one in machine.device()["retainers"]}
    twice = retainers[2 * 19 << 10]
    assert {twice["path"].removesuffix(".memory"), *twice["also"]} == {"twice[*]", "again[*]"}
    assert [one["also"] for one in retainers.values() if "history" in one["path"]] in ([[]], [])
    assert "__dict__" not in json.dumps(retainers)


def test_no_key_that_could_be_data_reaches_the_trace(cases):
    machine, _, _ = cases
    shown = machine.text("--json")
    assert "'loss'" in shown
    assert [word for word in ("hf_a", "ghp_", "example.com", "alice") if word in shown] == []


@pytest.mark.parametrize("python", interpreters())
def test_a_class_is_still_freed_after_a_census(machine, python):
    result = machine.unharmed([python, "-S", "-B", SOURCES / "short_lived_class.py"])
    assert result.stdout == "freed\n"
    assert machine.process()["censuses"]["count"] >= 1


def test_a_short_census_leaves_out_libraries_garbage_and_most_of_a_data_set(machine):
    machine.succeed([*PYTHON, SOURCES / "retainer_cases.py", "users"])
    paths = paths_by_case(machine)
    assert [case for case in sorted(paths) if None in paths[case]] == [3, 18, 22]


def test_a_notebook_keeps_its_outputs_and_its_last_error(machine):
    machine.succeed([sys.executable, "-B", SOURCES / "leaking_notebook.py"], HOME=machine.folder)
    paths = paths_by_case(machine)
    assert paths[1] == ["Out[*]"] * 5
    assert only(paths[2]).startswith("sys.last_") and paths[2][0].endswith("train() → batch")


@pytest.mark.parametrize(("ending", "status"), [("return", 0), ("interrupt", -2)])
def test_a_leak_in_main_keeps_its_name_however_main_ends(machine, ending, status):
    assert machine.unharmed([*KEEPING, "40", ending]).status == status
    finding = only(machine.process()["findings"])
    assert (finding["kind"], finding["kept_by"]) == ("growth", REPLIES)
    assert "main() → server.replies," in finding["remedy"]
    assert f"kept by {REPLIES}" in " ".join(machine.text("--brief").split())


def test_leaked_blocks_are_a_category_and_a_row_of_their_own(machine):
    machine.succeed([*KEEPING, "40"])
    device = machine.device("--at", "exit")
    assert device["categories"]["retained"] == 80 * MIB
    assert site_of(device, 80 * MIB)["kept_by"] == REPLIES
    first = device["retainers"][0]
    assert (first["path"], first["bytes"], first["count"]) == (REPLIES, 80 * MIB, 40)
    assert f"40×  {REPLIES}\n" in machine.text("--at", "exit", "--by", "retainer")


def test_the_summary_names_a_large_variable_that_does_not_grow(machine):
    machine.succeed([*KEEPING, "5"])
    assert machine.process()["findings"] == []
    assert "\n  8.00 MiB is kept by " + REPLIES in machine.text("--brief")


def test_a_diff_by_retainer_adds_up_to_the_change(machine):
    for name, count in (("before", "10"), ("after", "30")):
        machine.succeed([*KEEPING, count], VRAMTAP_OUT=machine.folder / name)
    pair = only(json.loads(machine.vramtap("diff", "before", "after", "--json").stdout)["pairs"])
    change = {"path": REPLIES, "before": 18 * MIB, "after": 58 * MIB, "delta": 40 * MIB}
    assert (pair["retainers"], pair["delta"]["allocated"]) == ([change], 40 * MIB)
    text = machine.vramtap("diff", "before", "after", "--by", "retainer").stdout
    assert f"+40.0 MiB  18.0 MiB  →  58.0 MiB  {REPLIES}\n" in text


def test_top_shows_the_latest_census_of_a_running_job(machine):
    job = machine.start_traced([*KEEPING, "10", "wait"])
    assert job.read_line() == "waiting"

    def shown():
        text = machine.vramtap("top", machine.out).stdout
        return REPLIES in text and text

    assert "the latest census was at" in wait_until(shown)
    assert job.finish("\n").status == 0


@pytest.mark.parametrize("word", ["off", "0"])
def test_retainers_can_be_turned_off(machine, word):
    machine.succeed([*KEEPING, "40"], VRAMTAP_RETAINERS=word)
    process = machine.process()
    assert (process["censuses"]["count"], only(process["devices"])["retainers"]) == (0, [])
    assert only(process["findings"])["kept_by"] is None
    assert "This trace has no census" in machine.text("--by", "module")


def test_the_option_of_run_turns_them_off_too(machine):
    command = ["run", "--quiet", "--retainers", "off", "-o", machine.out, *KEEPING, "1"]
    assert machine.vramtap(*command).status == 0
    assert machine.process()["censuses"]["count"] == 0


def test_a_misspelt_setting_is_told(machine):
    result = machine.traced([*KEEPING, "1"], VRAMTAP_RETAINERS="maybe")
    assert (result.status, "VRAMTAP_RETAINERS must be" in result.stderr) == (0, True)
