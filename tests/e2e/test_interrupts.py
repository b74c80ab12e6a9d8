"""Ctrl-C reaches the job as it would alone, and does not end the recording."""

import os
import signal

import pytest
from e2e_harness import DEFAULT_SIGNALS, PYTHON, SOURCES, figure, shell, wait_until


@pytest.fixture(params=["terminal", "killpg"])
def sender(request):
    """The start of the job's command, and a function that interrupts the job's whole group."""
    if request.param == "killpg":
        yield DEFAULT_SIGNALS, lambda job: os.killpg(job.pid, signal.SIGINT)
        return
    keyboard, terminal = os.openpty()
    # The leader of a session is controlled by the first terminal that it opens.
    attach = ["sh", "-c", 'exec "$@" 3<>"$0"', os.ttyname(terminal)]
    yield [*DEFAULT_SIGNALS, *attach], lambda _: os.write(keyboard, b"\x03")
    os.close(keyboard)
    os.close(terminal)


@pytest.fixture(params=["preload", "run"])
def tracer(request, machine):
    if request.param == "run":
        return [machine.cli, "run", "-o", machine.out]
    return ["env", f"LD_PRELOAD={machine.library}", f"VRAMTAP_OUT={machine.out}"]


def test_ctrl_c_ends_the_job_and_leaves_a_complete_trace_and_a_summary(machine, sender, tracer):
    prefix, interrupt = sender
    job = machine.start([*prefix, *tracer, *shell()])
    job.do("context 0", "alloc a 1M")
    interrupt(job)
    # Closing its input first would give the job another reason to end.
    wait_until(lambda: job.process.poll() is not None)
    result = job.finish()
    assert result.outcome == (-signal.SIGINT, "")
    assert "allocated  1.00 MiB" in result.stderr
    assert figure(machine.device(), "allocated") == (1 << 20, 1 << 20)


def test_a_job_that_handles_ctrl_c_gets_it_once_and_is_still_recorded(machine, sender, tracer):
    prefix, interrupt = sender
    job = machine.start([*prefix, *tracer, *PYTHON, SOURCES / "interrupted.py"])
    assert job.read_line() == "ready"
    # Two signals in quick succession can merge. So `run` is held until the job has had the first.
    holds_run = machine.cli in tracer
    if holds_run:
        os.kill(job.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, job.pid, os.WSTOPPED)
    interrupt(job)
    assert job.read_line() == "interrupted"
    if holds_run:
        os.kill(job.pid, signal.SIGCONT)
    os.kill(job.pid, signal.SIGUSR1)
    assert job.finish().outcome == (5, "")
    assert figure(machine.device(), "allocated") == (1030, 1030)
