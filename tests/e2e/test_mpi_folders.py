"""The ranks of one mpirun share a folder. tests/launchers shows the same with a real one."""

import os
import re

import pytest
from e2e_harness import lines, only, shell

KEY = "0123456789abcdef-0011223344556677"
OTHER_KEY = "0123456789abcdef-8899aabbccddeeff"


def rank_of(number, key=KEY):
    return {
        "OMPI_COMM_WORLD_RANK": number,
        "OMPI_COMM_WORLD_SIZE": 2,
        "OMPI_MCA_orte_precondition_transports": key,
    }


def run(machine, *options, **variables):
    return machine.vramtap("run", *options, *shell(), script=lines("context 0"), **variables)


def preloaded(machine, **variables):
    machine.play(VRAMTAP_OUT=None, **variables)


def ranks(machine, folder):
    return [process["rank"] for process in machine.processes(run=folder)]


@pytest.mark.parametrize("trace", [run, preloaded])
def test_each_mpirun_has_a_folder_whose_name_does_not_depend_on_the_time(machine, trace):
    for number in (0, 1):
        for key in (KEY, OTHER_KEY):
            trace(machine, **rank_of(number, key))
    folders = os.listdir(machine.folder)
    assert [ranks(machine, folder) for folder in folders] == [[0, 1], [0, 1]]
    assert all(re.fullmatch(r"vramtap-cuda-shell-mpi-\d{10}", name) for name in folders)


def test_in_a_slurm_job_the_ranks_on_other_nodes_join_those_beside_mpirun(machine):
    run(machine, **rank_of(0), SLURM_JOB_ID=7, SLURM_PROCID=0)
    run(machine, **rank_of(1), SLURM_JOB_ID=7, SLURM_PROCID=0, SLURM_STEP_ID=0)
    assert ranks(machine, only(os.listdir(machine.folder))) == [0, 1]


def test_a_late_rank_may_use_the_given_folder_and_another_mpirun_may_not(machine):
    assert [run(machine, "-o", "run", **rank_of(number)).status for number in (0, 1)] == [0, 0]
    assert run(machine, "-o", "run", **rank_of(1, OTHER_KEY)).status == 2
    assert ranks(machine, "run") == [0, 1]


def test_force_replaces_the_earlier_mpirun_and_not_the_earlier_ranks_of_this_one(machine):
    for key in (KEY, OTHER_KEY):
        for number in (0, 1):
            assert run(machine, "-o", "run", "--force", **rank_of(number, key)).status == 0
    assert ranks(machine, "run") == [0, 1]
