"""vramtap-guard: a guarded job keeps its pid, its signals and its status, and cannot get away."""

import os
import signal
from pathlib import Path

import pytest
from e2e_harness import DEFAULT_SIGNALS, lines, shell, wait_until
from guarded_project import GUARD, bash, python, snapshot


def test_a_child_that_outlives_the_command_stays_guarded(project):
    os.mkfifo(project.machine.root / "go")
    before = snapshot(project.folder)
    script = "(read < ../go; rm -r out && touch ../done) > /dev/null 2>&1 &"
    project.succeed(bash(script), "--write", "../done")
    (project.machine.root / "go").write_text("\n")
    wait_until(lambda: not any(project.temp.iterdir()))
    assert (project.machine.root / "done").exists()
    assert snapshot(project.folder) == before


def test_a_guarded_job_can_be_recorded(project):
    machine = project.machine
    command = ["env", f"LD_PRELOAD={machine.library}", *shell()]
    job = project.start(command, "--write", machine.out, VRAMTAP_OUT=machine.out)
    assert job.finish(lines("context 0")).status == 0
    assert machine.process()["complete"]


def test_the_job_dies_with_its_tracer(project):
    job = project.start(bash("grep TracerPid /proc/$$/status; read; rm train.log"))
    os.kill(int(job.read_line().split()[1]), signal.SIGKILL)
    assert job.process.wait() == -signal.SIGKILL


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_command_keeps_the_pid_and_its_status(project, script, status):
    job = project.start(bash(f"echo $$; {script}"))
    assert job.finish().outcome == (status, f"{job.pid}\n")


def test_the_command_has_no_child_or_descriptor_of_the_guards(project):
    command = python("print(attempt(os.wait), sorted(os.listdir('/proc/self/fd')))")
    assert project.succeed(command) == project.machine.plain(command).stdout


def test_a_job_can_save_after_ctrl_c(project):
    before = snapshot(project.folder)
    script = """
        try:
            print("ready", flush=True)
            while True:
                Path("train.log").write_text("busy")
        except KeyboardInterrupt:
            Path("out/model.safetensors").write_text("saved")
            print(Path("out/model.safetensors").read_text())
    """
    job = project.start(python(script), prefix=DEFAULT_SIGNALS)
    job.read_line()
    os.killpg(job.pid, signal.SIGINT)
    assert job.finish().outcome == (0, "saved\n")
    assert snapshot(project.folder) == before


def test_a_stopped_job_waits_until_it_is_continued(project):
    job = project.start(bash("kill -STOP $$; echo continued; read"))
    assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
    assert "stop" in Path(f"/proc/{job.pid}/status").read_text()
    os.kill(job.pid, signal.SIGCONT)
    assert os.WIFCONTINUED(os.waitpid(job.pid, os.WCONTINUED)[1])
    assert job.finish("\n").outcome == (0, "continued\n")


@pytest.mark.parametrize(("name", "status"), [("no-such-program", 127), ("./train.log", 126)])
def test_a_command_that_cannot_run_is_named(project, name, status):
    result = project.run([name])
    assert result.status == status
    assert result.stderr.startswith(f"vramtap: cannot run {name}: ")


def test_the_command_does_not_run_without_protection(project):
    command = ["echo", "ran"]
    traced_already = project.run([GUARD, "--", *command], "--quiet")
    assert traced_already.outcome == (2, "")
    assert "ptrace" in traced_already.stderr
    assert "--write /" in traced_already.stderr
    no_scratch = project.run(command, TMPDIR="missing")
    assert no_scratch.outcome == (2, "")
    assert "Set TMPDIR" in no_scratch.stderr
