"""`vramtap run` prints one summary for all the processes of its command."""

import os
import re
import shlex
import signal

import pytest
from e2e_harness import PATIENCE, PYTHON, SOURCES, lines, only, shell, wait_until

SHELL = shlex.join(map(str, shell()))
OOM = ("alloc a 6G", "alloc b 3G")
VERDICT = "asking for 3.00 GiB"


def worker(*commands, variables=""):
    """A line of sh that starts a cuda-shell."""
    return f"printf '{lines('context 0', *commands)}' | {variables} {SHELL} >/dev/null"


def start(machine, *script, options=(), **variables):
    command = [machine.cli, "run", "-o", "run", *options, "sh", "-c", lines(*script)]
    return machine.start(command, **variables)


def run(machine, *script, **arguments):
    return start(machine, *script, **arguments).finish()


def summaries(text):
    """Each ends with the command that shows more."""
    return len(re.findall(r"^(More|One in full): vramtap report ", text, re.MULTILINE))


def read_stderr_until(job, text):
    os.set_blocking(job.process.stderr.fileno(), False)
    seen = bytearray()
    wait_until(lambda: seen.extend(job.process.stderr.read() or b"") or text.encode() in seen)
    os.set_blocking(job.process.stderr.fileno(), True)
    return seen.decode()


def test_many_workers_get_one_short_summary(machine):
    result = run(machine, *[worker(f"alloc a {size}M") + " &" for size in range(1, 21)], "wait")
    assert result.outcome == (0, "")
    assert result.stderr.startswith("vramtap · 20 processes")
    assert result.stderr == machine.text("--brief")


def test_without_run_each_worker_prints_its_own(machine):
    script = lines(*[worker("alloc a 1M")] * 3)
    assert summaries(machine.traced(["sh", "-c", script], VRAMTAP_QUIET=None).stderr) == 3


@pytest.mark.parametrize("ending", ["exit 0", "exit 1", "kill"])
@pytest.mark.parametrize("before", [[], ["sh", "-c", 'exec 3>&2 2>&-; (exec "$@" 2>&3); :', "sh"]])
def test_one_process_gets_the_summary_of_its_trace(machine, before, ending):
    script = lines("context 0", *OOM, ending)
    result = machine.vramtap("run", "-o", "run", *before, *shell(), script=script)
    assert result.stderr == machine.text("--brief")


def test_a_command_that_uses_cuda_itself_is_in_the_summary_of_its_children(machine):
    script = lines("context 0", "fork", "alloc a 1M", "end", "alloc b 2M")
    result = machine.vramtap("run", "-o", "run", *shell(), script=script)
    assert result.stderr.startswith("vramtap · 2 processes")
    assert summaries(result.stderr) == 1


def test_a_command_that_execs_gets_one_summary(machine):
    (machine.folder / "next").write_text(lines("sleep 500", "context 0", "alloc b 2M"))
    script = lines("context 0", "alloc a 1M", "exec next")
    assert summaries(machine.vramtap("run", "-o", "run", *shell(), script=script).stderr) == 1


def test_the_rank_that_failed_is_explained_beside_the_others(machine):
    endings = [["alloc a 1M"], ["alloc a 1M"], [*OOM, "exit 1"]]
    script = [worker(*one, variables=f"RANK={rank}") for rank, one in enumerate(endings)]
    result = run(machine, *script)
    assert (result.status, summaries(result.stderr)) == (1, 1)
    assert "3 ranks" in result.stderr
    assert "First to fail: rank 2" in result.stderr
    assert VERDICT in result.stderr


def test_of_a_launcher_s_tasks_the_first_and_a_failed_one_print_their_own(machine):
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 4}
    printed = {}
    for task in (3, 2, 1, 0):
        script = worker(*OOM, "exit 1") if task == 2 else worker("alloc a 1M")
        printed[task] = run(machine, script, SLURM_PROCID=task, **step).stderr
    ranks = {task: re.findall(r"rank (\d)", text) for task, text in printed.items()}
    assert ranks == {0: ["0"], 1: [], 2: ["2"], 3: []}
    assert VERDICT in printed[2]
    assert "missing" not in "".join(printed.values())


def test_the_traces_that_a_run_joins_are_not_in_its_summary(machine):
    run(machine, worker("alloc a 7M"))
    result = run(machine, worker("alloc a 1M"), worker("alloc a 2M"), options=["--append"])
    assert "2 processes" in result.stderr
    assert "7.00 MiB" not in result.stderr


def test_a_process_that_writes_to_another_folder_prints_for_itself(machine):
    result = run(machine, worker("alloc a 1M", variables="VRAMTAP_OUT=other"), worker("alloc a 2M"))
    assert result.stderr == machine.text("--brief", run="other") + machine.text("--brief")


def test_a_variable_that_leads_to_some_other_file_leaves_that_alone(machine):
    (machine.folder / "data").write_text("mine")
    result = run(machine, worker("alloc a 1M", variables="VRAMTAP_SUMMARY_LIST=data"))
    assert summaries(result.stderr) == 1
    assert (machine.folder / "data").read_text() == "mine"


@pytest.mark.parametrize("how", [{"options": ["--quiet"]}, {"VRAMTAP_QUIET": 1}])
def test_a_quiet_run_prints_nothing(machine, how):
    assert run(machine, worker("alloc a 1M"), worker(*OOM, "exit 1"), **how).stderr == ""


def test_a_worker_that_goes_on_after_an_oom_is_explained_at_once(machine):
    job = start(machine, f"{SHELL}; true")
    job.do("context 0", *OOM)
    assert summaries(read_stderr_until(job, VERDICT)) == 0
    assert summaries(job.finish().stderr) == 1


def test_the_first_worker_to_die_of_an_oom_is_explained_while_the_command_goes_on(machine):
    job = start(machine, *[worker(*OOM, "exit 1")] * 2, "read line; exit 5")
    early = read_stderr_until(job, VERDICT)
    assert (summaries(early), early.count(VERDICT)) == (0, 1)
    result = job.finish()
    assert (result.status, summaries(result.stderr)) == (5, 1)


def test_a_process_that_outlives_the_command_is_named_and_prints_for_itself(machine):
    source = (
        "import driver, os, sys\n"
        "ready, tell = os.pipe()\n"
        "if os.fork() == 0:\n"
        "    driver.use_cuda()\n"
        "    os.write(tell, b'!')\n"
        "    sys.stdin.read()\n"
        "    driver.allocate(5 << 20)\n"
        "else:\n"
        "    os.read(ready, 1)\n"
    )
    command = [machine.cli, "run", "-o", "run", *PYTHON, "-c", source]
    job = machine.start(command, PYTHONPATH=SOURCES)
    assert job.process.wait(PATIENCE) == 0
    note, summary = job.finish().stderr.split("\n", 1)
    assert "1 traced process is still running" in note
    assert "5.00 MiB" in summary
    assert summary == machine.text("--brief")


def test_a_worker_prints_for_itself_once_run_has_been_killed(machine):
    job = start(machine, f"{SHELL}; true")
    job.do("context 0", "alloc a 1M")
    os.kill(job.pid, signal.SIGKILL)
    job.process.wait(PATIENCE)
    assert job.finish().stderr == machine.text("--brief")


def test_a_summary_that_cannot_be_written_leaves_the_status_alone(machine):
    job = start(machine, "read line", worker("alloc a 1M"), "exit 7")
    job.process.stderr.close()
    job.process.stdin.close()
    assert job.process.wait(PATIENCE) == 7
    assert only(machine.processes())["complete"]


def test_a_dry_run_gets_one_summary_too(machine):
    script = [worker("alloc a 1M"), worker("alloc a 2M")]
    result = run(machine, *script, options=["--dry"], LD_LIBRARY_PATH=None)
    assert (result.status, summaries(result.stderr)) == (0, 1)
    assert "2 processes" in result.stderr
