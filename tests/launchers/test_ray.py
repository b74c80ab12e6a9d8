"""Ray's workers, which its own daemon starts."""

import os
from pathlib import Path

import pytest
from e2e_harness import MIB, wait_until
from launched_runs import HERE, VARIABLES, peak, run_folder, summaries

ADDRESS = "127.0.0.1:6379"


def program(name):
    return Path(os.environ["VRAMTAP_RAY"]) / "bin" / name


@pytest.fixture
def start(machine):
    # Without this file Ray asks the clouds' metadata servers, even with its statistics off.
    (machine.root / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    variables = {
        "HOME": machine.root,
        "RAY_TMPDIR": machine.root,
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or it reports that they are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # its address is then 127.0.0.1
        **VARIABLES,
    }
    return lambda *command: machine.start(command, **variables)


@pytest.fixture
def cluster(machine, start):
    options = ["--num-cpus=1", "--include-dashboard=false", f"--object-store-memory={100 * MIB}"]
    assert start(program("ray"), "get-auth-token", "--generate").finish().status == 0
    head = start(program("ray"), "start", "--head", "--block", "--disable-usage-stats", *options)
    started = machine.root / "ray/ray_current_cluster"
    wait_until(lambda: started.exists() or head.process.poll() is not None)
    assert started.exists(), head.finish()
    yield ADDRESS
    head.process.terminate()
    head.finish()


def assert_all_workers_are_traced(machine):
    folder = run_folder(machine)
    wait_until(lambda: all(one["complete"] for one in machine.processes(run=folder)), 0.2)
    report = machine.report(run=folder)
    assert sorted(map(peak, report["processes"])) == [MIB, 2 * MIB, 3 * MIB, 4 * MIB]
    assert [one["rank"] for one in report["processes"]] == [None] * 4
    assert report["ranks"]["missing"] == []
    gates = [machine.vramtap("check", folder, "--max-allocated", most) for most in ("3M", "1G")]
    assert [gate.status for gate in gates] == [1, 0], gates


def test_the_workers_of_a_local_ray_join_the_run(machine, start):
    result = start(machine.cli, "run", program("python"), HERE / "ray_job.py").finish()
    assert result.status == 0, result.stderr
    assert_all_workers_are_traced(machine)
    assert summaries(result.stdout + result.stderr) == 1
    assert "vramtap · 4 processes" in result.stderr
    assert "First to fail" not in result.stderr


def test_the_workers_of_a_running_cluster_join_through_runtime_env(machine, start, cluster):
    job = start(program("python"), HERE / "ray_job.py", cluster, machine.library, machine.out)
    result = job.finish()
    assert result.status == 0, result.stderr
    assert_all_workers_are_traced(machine)
