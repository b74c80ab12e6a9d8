"""Open MPI's mpirun."""

import pytest
from launched_runs import RANKS, TRAIN, VARIABLES, assert_rank_1_is_explained, assert_whole_run

# Ranks on several nodes do not start in the same second.
LATE = ["sh", "-c", 'sleep "$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", str(RANKS)]


def launch(machine, *command):
    return machine.plain(command, TMPDIR=machine.root, HOME=machine.root, **VARIABLES)


@pytest.mark.parametrize("options", [[], ["-o", "run"]], ids=["default", "given"])
def test_a_run_for_each_rank(machine, options):
    result = launch(machine, *MPIRUN, *LATE, machine.cli, "run", *options, *TRAIN)
    assert_whole_run(machine, result)


def test_one_run_around_mpirun(machine):
    result = launch(machine, machine.cli, "run", *MPIRUN, *TRAIN)
    assert_whole_run(machine, result)
    assert "3 processes · 3 ranks" in result.stderr


@pytest.mark.parametrize("is_given", [False, True], ids=["default", "given"])
def test_the_library_alone(machine, is_given):
    folder = ["-x", f"VRAMTAP_OUT={machine.out}"] if is_given else []
    preload = ["env", f"LD_PRELOAD={machine.library}"]
    command = ["-x", preload[1], *folder] if is_given else [*LATE, *preload]
    assert_whole_run(machine, launch(machine, *MPIRUN, *command, *TRAIN))


def test_each_mpirun_is_a_run_of_its_own(machine):
    for _ in range(2):
        assert launch(machine, *MPIRUN, machine.cli, "run", *TRAIN).status == 0
    assert [len(machine.processes(run=one)) for one in machine.folder.iterdir()] == [RANKS] * 2


def test_a_second_mpirun_is_refused_the_folder_unless_it_is_forced(machine):
    command = [*MPIRUN, machine.cli, "run", "-o", "run"]
    launch(machine, *command, *TRAIN)
    assert "another job's traces" in launch(machine, *command, *TRAIN).stderr
    assert_whole_run(machine, launch(machine, *command, "--force", *TRAIN))


def test_a_rank_that_fails_is_explained(machine):
    assert_rank_1_is_explained(launch(machine, *MPIRUN, machine.cli, "run", *TRAIN, "oom"))
