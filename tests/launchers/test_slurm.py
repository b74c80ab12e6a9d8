"""A Slurm of two nodes, both on this machine."""

import os
import shlex
import subprocess

import pytest
from e2e_harness import PATIENCE, Result, wait_until
from launched_runs import (
    RANKS,
    TRAIN,
    VARIABLES,
    assert_rank_1_is_explained,
    assert_whole_run,
    run_folder,
)

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={state}/munge
SlurmUser=root
StateSaveLocation={state}
SlurmdSpoolDir={state}/%n
SlurmctldPidFile={state}/controller.pid
SlurmdPidFile={state}/%n.pid
SlurmctldLogFile={state}/controller.log
SlurmdLogFile={state}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""
SECOND_ADDRESS = ["127.0.0.2/8", "dev", "lo"]
TASKS = ["--nodes=2", f"--ntasks={RANKS}"]
LATE = ["sh", "-c", 'sleep "$SLURM_PROCID"; exec "$@"', "sh"]


@pytest.fixture(scope="module")
def configuration(tmp_path_factory):
    state = tmp_path_factory.mktemp("slurm")
    file = state / "slurm.conf"
    file.write_text(CONFIGURATION.format(state=state))
    (state / "key").write_bytes(os.urandom(128))
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin", "SLURM_CONF": str(file)}
    daemons = []

    def start(*command):
        daemons.append(subprocess.Popen(command, env=environment, cwd=state))

    def idle_nodes():
        command = ["sinfo", "--noheader", "--states=idle", "--responding", "--format=%D"]
        return subprocess.run(command, env=environment, capture_output=True, timeout=PATIENCE)

    files = [f"--{name}-file={state}/{name}" for name in ("key", "pid", "seed")]
    # Slurm's getaddrinfo() fails if 127.0.0.1 is the only address, and Open MPI if it is not.
    subprocess.run(["ip", "address", "add", *SECOND_ADDRESS], check=True)
    try:
        start("munged", "--foreground", "--force", f"--socket={state}/munge", *files)
        wait_until((state / "munge").exists)
        start("slurmctld", "-D")
        for node in ("n1", "n2"):
            start("slurmd", "-D", "-N", node)
        wait_until(lambda: idle_nodes().stdout.strip() == b"2", 0.2)
        yield file
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait(PATIENCE)
        subprocess.run(["ip", "address", "del", *SECOND_ADDRESS], check=True)


@pytest.fixture
def launch(machine, configuration):
    return lambda *command: machine.plain(command, SLURM_CONF=configuration, **VARIABLES)


@pytest.mark.parametrize("options", [[], ["-o", "run"]], ids=["default", "given"])
def test_a_run_for_each_task(machine, launch, options):
    assert_whole_run(machine, launch("srun", *TASKS, *LATE, machine.cli, "run", *options, *TRAIN))


def test_one_run_around_srun(machine, launch):
    assert_whole_run(machine, launch(machine.cli, "run", "srun", *TASKS, *TRAIN))


def test_the_library_alone(machine, launch):
    export = f"--export=ALL,LD_PRELOAD={machine.library}"
    assert_whole_run(machine, launch("srun", *TASKS, export, *TRAIN))


def test_a_batch_job(machine, launch):
    script = shlex.join(map(str, ["srun", machine.cli, "run", *TRAIN]))
    result = launch("sbatch", "--wait", "--parsable", "--output=log", *TASKS, "--wrap", script)
    assert_whole_run(machine, Result(result.status, "", (machine.folder / "log").read_text()))
    assert run_folder(machine).name == f"vramtap-train-slurm-{result.stdout.strip()}-0"


@pytest.mark.parametrize("options", [[], ["--kill-on-bad-exit"]], ids=["others go on", "killed"])
def test_a_rank_that_fails_is_explained(machine, launch, options):
    assert_rank_1_is_explained(launch("srun", *TASKS, *options, machine.cli, "run", *TRAIN, "oom"))
