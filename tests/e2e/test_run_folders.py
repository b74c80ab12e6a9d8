"""Each `vramtap run` is one run, no trace is lost, and a gate knows which run it judges."""

import os
import signal
import stat

import pytest
from e2e_harness import PYTHON, SOURCES, lines, only, shell, wait_until

STEP = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
PASSED, FAILED, USAGE, UNDECIDED = range(4)


def run(machine, *options, size=1000, **variables):
    script = lines("context 0", f"alloc a {size}")
    return machine.vramtap("run", "--quiet", *options, *shell(), script=script, **variables)


def peaks(machine, folder="run"):
    return sorted(
        only(one["devices"])["allocated"]["peak"] for one in machine.processes(run=folder)
    )


def default_runs(machine):
    return sorted(peaks(machine, folder) for folder in machine.folder.glob("vramtap-*"))


@pytest.mark.parametrize("command", [["pyhton"], [*PYTHON, "trian.py"]], ids=["command", "script"])
def test_force_replaces_nothing_if_the_job_fails_to_start(machine, command):
    run(machine, "-o", "run")
    before = os.listdir(machine.out)
    result = machine.vramtap("run", "-o", "run", "--force", *command)
    assert result.status != 0
    assert "earlier traces are kept" in result.stderr
    assert os.listdir(machine.out) == before


def test_force_says_where_a_trace_is_that_it_cannot_put_back(machine):
    run(machine, "-o", "run", size=10)
    take_its_name = f"touch run/{only(os.listdir(machine.out))}; exit 1"
    result = machine.vramtap("run", "-o", "run", "--force", "sh", "-c", take_its_name)
    assert "run/replaced-by-force." in result.stderr
    assert peaks(machine, "run/replaced-by-force") == [10]


def test_force_leaves_nothing_of_the_run_that_it_replaces(machine):
    run(machine, "-o", "run")
    assert machine.vramtap("run", "-o", "run", "--force", "true").status == 0
    assert os.listdir(machine.out) == []


def test_force_refuses_the_trace_of_a_running_job(machine):
    job = machine.start_traced(shell())
    job.do("context 0", "alloc a 1000")
    result = run(machine, "-o", "run", "--force", size=30)
    assert result.outcome == (USAGE, "")
    assert "still running" in result.stderr
    job.finish()
    assert peaks(machine) == [1000]


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_folder_is_refused_while_a_job_that_has_no_trace_yet_runs_there(machine, options):
    job = machine.start([machine.cli, "run", "--quiet", "-o", "run", *shell()])
    job.do("pid")
    result = run(machine, "-o", "run", *options, size=30)
    assert (result.status, "still running" in result.stderr) == (USAGE, True)
    assert run(machine, "-o", "run", "--append", size=40).status == 0
    job.finish(lines("context 0", "alloc a 1000"))
    assert peaks(machine) == [40, 1000]


def test_traces_that_a_killed_force_had_set_aside_can_be_found_and_read(machine):
    run(machine, "-o", "run", size=10)
    job = machine.start([machine.cli, "run", "-o", "run", "--force", *shell()])
    job.do("pid")
    os.kill(job.pid, signal.SIGKILL)
    job.finish()
    assert "are in run/replaced-by-force" in machine.vramtap("report", "run").stderr
    assert peaks(machine, "run/replaced-by-force") == [10]
    wait_until(lambda: run(machine, "-o", "run", "--force", size=20).status == 0)
    assert (peaks(machine), len(os.listdir(machine.out))) == ([20], 1)


@pytest.mark.parametrize("step", [0, 1], ids=["the same step", "the next step"])
def test_no_task_of_a_failed_force_loses_a_trace(machine, step):
    for task in range(3):
        run(machine, "-o", "run", size=10 + task, SLURM_PROCID=task, **STEP)
    command = [machine.cli, "run", "-o", "run", "--force", *shell()]
    jobs = []
    for task in range(3):
        jobs.append(machine.start(command, SLURM_PROCID=task, **STEP | {"SLURM_STEP_ID": step}))
        jobs[-1].do("pid")
    for job in jobs:
        assert job.finish(lines("exit 1")).status == 1
    assert peaks(machine) == [10, 11, 12]


def test_force_replaces_a_preloaded_run_of_its_own_slurm_task(machine):
    machine.play("alloc a 10", SLURM_PROCID=0, **STEP)
    run(machine, "--force", size=20, VRAMTAP_OUT="run", SLURM_PROCID=0, **STEP)
    assert peaks(machine) == [20]


def test_each_run_in_a_slurm_step_has_a_folder_that_its_tasks_share(machine):
    for size, task in [(10, 0), (20, 0), (11, 1), (21, 1)]:
        run(machine, size=size, SLURM_PROCID=task, **STEP)
    assert default_runs(machine) == [[10, 11], [20, 21]]


def test_a_second_run_in_a_slurm_step_needs_force_and_replaces_the_first(machine):
    for task in (0, 1):
        run(machine, "-o", "run", size=10 + task, SLURM_PROCID=task, **STEP)
    assert run(machine, "-o", "run", SLURM_PROCID=0, **STEP).status == USAGE
    for task in (0, 1):
        run(machine, "-o", "run", "--force", size=20 + task, SLURM_PROCID=task, **STEP)
    assert peaks(machine) == [20, 21]


@pytest.mark.parametrize("is_preloaded", [True, False], ids=["LD_PRELOAD", "vramtap run"])
def test_runs_that_a_traced_process_starts_are_runs_of_their_own(machine, is_preloaded):
    inner = f"{machine.cli} run --quiet {' '.join(map(str, shell()))}"
    script = "; ".join(f"printf 'context 0\\nalloc a {size}\\n' | {inner}" for size in (10, 20))
    if is_preloaded:
        machine.traced(["sh", "-c", script], VRAMTAP_OUT=None)
    else:
        machine.vramtap("run", "-o", "outer", "sh", "-c", script)
    assert default_runs(machine) == [[10], [20]]


def test_runs_that_start_together_do_not_merge(machine):
    jobs = [machine.start([machine.cli, "run", "--quiet", *shell()]) for _ in range(3)]
    wait_until(lambda: len(list(machine.folder.iterdir())) == 3)
    for size, job in enumerate(jobs, start=1):
        job.finish(lines("context 0", f"alloc a {size}"))
    assert default_runs(machine) == [[1], [2], [3]]


def test_a_tilde_that_the_shell_left_is_the_home_folder(machine):
    home = {"HOME": machine.root / "home"}
    run(machine, "--output=~/first", **home)
    machine.play("alloc a 2000", VRAMTAP_OUT="~/second", **home)
    assert machine.vramtap("diff", "~/first", "~/second", "--html=~/page.html", **home).status == 0
    assert sorted(os.listdir(home["HOME"])) == ["first", "page.html", "second"]
    assert os.listdir(machine.folder) == []


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_written_again_keeps_its_mode(machine, mode):
    run(machine, "-o", "run")
    page = machine.folder / "page.html"
    page.touch()
    page.chmod(mode)
    assert machine.vramtap("report", "run", "--html", page).status == 0
    assert (stat.S_IMODE(page.stat().st_mode), page.stat().st_size > 0) == (mode, True)


@pytest.mark.parametrize("number", [1, 2, 10, 15, 34])
def test_an_interrupted_export_leaves_no_draft(machine, number):
    machine.play("quiet repeat 200000 alloc x 1$i ; free x")
    (machine.folder / "out").mkdir()
    export = [machine.cli, "export", "run", "--format=torch", "-o", "out/x.pickle"]
    job = machine.start(["env", "--default-signal", *export])
    wait_until(lambda: any(one.stat().st_size for one in machine.folder.glob("out/.*")), 0.001)
    os.kill(job.pid, number)
    assert job.finish().status == -number
    assert os.listdir(machine.folder / "out") == []


def check_newest(machine):
    return machine.vramtap("check", "--max-allocated", "1G")


@pytest.mark.parametrize("folder", ["new", "runs/new"])
def test_a_gate_judges_and_names_the_run_that_was_just_made(machine, folder):
    run(machine, "-o", "old")
    run(machine, "-o", folder, size="3G")
    for result in (check_newest(machine), machine.vramtap("fit", "--gpu", "1G")):
        assert result.status == FAILED
        assert result.stdout.startswith(f"Judging {folder}, ")
    run(machine, "-o", "newer")
    assert check_newest(machine).status == PASSED


@pytest.mark.parametrize(("options", "status"), [(["-o", "new"], UNDECIDED), ([], USAGE)])
def test_a_gate_does_not_fall_back_on_an_older_run(machine, options, status):
    run(machine, "-o", "old")
    machine.vramtap("run", *options, "true")
    assert check_newest(machine).status == status
    assert machine.vramtap("report").stdout == machine.text(run="old")


def test_the_newest_run_is_the_one_that_started_last(machine):
    older = machine.start_traced(shell(), VRAMTAP_OUT="old")
    older.do("context 0", "alloc a 1000")
    run(machine, "-o", "new", size="3G")
    older.finish()
    assert check_newest(machine).status == FAILED


def test_no_gate_passes_while_ranks_are_missing(machine):
    for folder, ranks in [("whole", range(4)), ("part", [0, 2])]:
        for rank in ranks:
            machine.play("alloc a 100M", VRAMTAP_OUT=folder, RANK=rank, WORLD_SIZE=4)
    for arguments in (
        ["check", "part", "--max-allocated=1G"],
        ["diff", "whole", "part", "--fail-above=5%"],
        ["diff", "part", "whole", "--fail-above=5%"],
        ["fit", "part", "--gpu=8G"],
        ["check", "part", "--max-allocated=1G", "--device=0"],
        ["check", *(machine.folder / "part").glob("*.vtrace")],
        ["fit", "part", "--gpu=8G", "--device=0"],
    ):
        result = machine.vramtap(*arguments)
        assert result.status == UNDECIDED, arguments
        assert "2 ranks are missing (1, 3)" in result.stdout
    assert machine.vramtap("check", "part", "--max-allocated=1M").status == FAILED
    assert machine.vramtap("check", "part", "--max-allocated=1G", "--rank=2").status == PASSED


def test_a_job_in_an_interactive_slurm_shell_misses_no_ranks(machine):
    run(machine, "-o", "run", SLURM_PROCID=0, SLURM_STEP_NUM_TASKS=4, SLURM_PTY_PORT=9, **STEP)
    assert machine.vramtap("check", "run").status == PASSED


@pytest.mark.parametrize("task", [None, 0], ids=["by hand", "inside one Slurm task"])
def test_lightnings_ranks_are_numbered_from_their_node_and_their_place_on_it(machine, task):
    printed = []
    for node, local in [(1, 1), (0, 1), (1, 0), (0, 0)]:
        result = machine.traced(
            shell(),
            lines("context 0", f"alloc a {100 + 10 * node + local}"),
            NODE_RANK=node,
            LOCAL_RANK=local,
            WORLD_SIZE=4,
            SLURM_PROCID=task,
            VRAMTAP_QUIET=None,
        )
        printed.append(result.stderr != "")
    report = machine.report()
    found = {one["rank"]: only(one["devices"])["allocated"]["peak"] for one in report["processes"]}
    assert found == {0: 100, 1: 101, 2: 110, 3: 111}
    assert (report["ranks"]["missing"], printed) == ([], [False, False, False, True])
    # Alone, the first rank of the second node does not show how many ranks come before it.
    files = [one["file"] for one in report["processes"]]
    alone = [only(machine.report(run=file)["processes"])["rank"] for file in files]
    assert alone == [0, 1, None, 3]
    assert machine.vramtap("check", files[2]).status == UNDECIDED


def test_a_launcher_that_used_cuda_before_it_became_rank_0_is_not_missing(machine):
    source = (
        "import driver, os, subprocess, sys\n"
        "driver.use_cuda()\n"
        "if 'LOCAL_RANK' not in os.environ:\n"
        "    os.environ.update(NODE_RANK='0', LOCAL_RANK='1', WORLD_SIZE='2')\n"
        "    subprocess.run([sys.executable, '-S', '-B', 'train.py'], check=True)\n"
    )
    (machine.folder / "train.py").write_text(source)
    machine.succeed([*PYTHON, "train.py"], PYTHONPATH=SOURCES)
    assert [process["rank"] for process in machine.processes()] == [0, 1]
