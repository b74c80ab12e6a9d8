"""What a new user types first: doctor, --version, --help and completion."""

import re
import shlex
import shutil

import pytest
from e2e_harness import lines, shell
from python_package import PROJECT, ROOT

COMMANDS = ["run", "report", "diff", "check", "top", "fit", "export"]
COMMANDS += ["status", "doctor", "lib", "kernel", "completion"]


def test_the_command_has_the_version_of_the_package(machine):
    assert machine.vramtap("--version").outcome == (0, f"vramtap {PROJECT['version']}\n")


def test_the_help_and_the_manual_have_every_command(machine):
    listed = machine.vramtap("--help").stdout.split("ubcommands:")[1]
    assert re.findall(r"^  (\w+)", listed, re.MULTILINE) == COMMANDS
    manual = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"vramtap {name}" not in manual] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_those_that_read_runs_work(machine, name):
    text = machine.vramtap(name, "--help").stdout
    examples = re.findall(rf"vramtap {name}\b.*", text.split("Example")[1])
    assert examples
    if name in ("report", "diff", "check", "top", "fit", "export"):
        for run, size in {"before": 8, "after": 8, "small": 8, "large": 16}.items():
            machine.play(f"alloc a {size}M", VRAMTAP_OUT=run)
        for example in examples:
            words = shlex.split(example.replace("--rank 3", "").replace("--at oom", ""))
            result = machine.vramtap(*words[1:])
            assert result.status in (0, 3), (example, result.stderr)


def test_doctor_traces_a_job_and_leaves_nothing_behind(machine):
    result = machine.vramtap("doctor", TMPDIR=machine.folder)
    assert result.status == 0
    assert "its allocation is exact" in result.stdout
    assert "A context costs 256 MiB here" in result.stdout
    assert list(machine.folder.iterdir()) == []


def test_doctor_names_the_remedy_for_hidden_pids(machine):
    result = machine.vramtap("doctor", SIM_NVML_PID_OFFSET=100000)
    assert result.status == 0
    assert "--pid=host" in result.stdout


def test_doctor_fails_where_cuda_does(machine):
    result = machine.vramtap("doctor", SIM_FAIL="cuMemAlloc_v2:1:2")
    assert result.status == 1
    assert "cuMemAlloc_v2 gave CUDA error 2" in result.stdout


def test_doctor_fails_when_the_collector_is_missing(machine):
    machine.copy_installation()
    (machine.stage / "lib/vramtap/vramtap-collector").unlink()
    result = machine.vramtap("doctor")
    assert result.status == 1
    assert "vramtap-collector" in result.stdout + result.stderr


def test_doctor_judges_the_frameworks_of_its_own_environment(machine, package):
    jax = [(name, "0.11.2") for name in ("jax", "jax-cuda13-pjrt", "jax-cuda13-plugin")]
    for name, version in [("torch", "1.13.1"), ("cupy-cuda13x", "14.2.0"), *jax]:
        record = machine.folder / f"{name}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    shown = machine.plain(package.vramtap("doctor"), PYTHONPATH=machine.folder).stdout
    assert "torch 1.13.1 has not been checked" in shown
    assert "cupy 14.2.0 is supported" in shown
    assert shown.count("jax 0.11.2") == 1


@pytest.mark.parametrize(
    ("version", "verdict"),
    [("3.9.1", "is supported"), ("3.15.0", "is supported"), ("3.16.0", "has not been checked")],
)
def test_doctor_knows_the_pythons_that_have_frames(machine, version, verdict):
    python = machine.folder / "python"
    python.write_text(f"#!/bin/sh\necho Python {version}\n")
    python.chmod(0o755)
    assert f"Python {version} {verdict}" in machine.vramtap("doctor", VRAMTAP_PYTHON=python).stdout


def test_the_launcher_adds_nothing_that_the_job_can_see(machine, package):
    job = ["run", "--quiet", "-o", "run", "--append", "sh", "-c"]
    job.append("env -u LD_PRELOAD | sort; grep -E 'SigIgn|SigBlk' /proc/self/status; exit 7")
    expected = machine.vramtap(*job, LC_ALL=None)
    assert expected.status == 7
    assert machine.plain(package.vramtap(*job), LC_ALL=None) == expected
    traced = package.vramtap("run", "--quiet", "-o", "run", "--append", *shell())
    assert machine.plain(traced, lines("context 0", "alloc a 1M")).status == 0


COMPLETIONS = [
    ("re", ["report"]),
    ("diff --f", ["--fail-above", "--from"]),
    ("export --format p", ["perfetto", "pprof"]),
    ("run --stacks p", ["python"]),
    ("completion f", ["fish"]),
]


@pytest.mark.parametrize(("typed", "offered"), COMPLETIONS)
def test_bash_completes_commands_options_and_choices(machine, typed, offered):
    script = machine.vramtap("completion", "bash").stdout
    script += f"COMP_WORDS=(vramtap {typed}) COMP_CWORD={len(typed.split())}\n"
    script += '_vramtap; echo "${COMPREPLY[@]}"'
    assert machine.plain(["bash"], script).stdout.split() == offered


@pytest.mark.parametrize(("typed", "offered"), COMPLETIONS)
def test_fish_completes_the_same(machine, typed, offered):
    if not shutil.which("fish"):
        pytest.skip("fish is not installed")
    script = machine.vramtap("completion", "fish").stdout + f"complete -C 'vramtap {typed}'"
    shown = machine.plain(["fish", "--no-config"], script, HOME=machine.root).stdout
    assert [line.split()[0] for line in shown.splitlines()][: len(offered)] == offered


def test_zsh_takes_its_script(machine):
    if not shutil.which("zsh"):
        pytest.skip("zsh is not installed")
    script = machine.vramtap("completion", "zsh").stdout + "print $_comps[vramtap]"
    result = machine.plain(["zsh", "-f"], script, HOME=machine.root)
    assert (result.stdout.split()[-1], result.stderr) == ("_vramtap", "")
