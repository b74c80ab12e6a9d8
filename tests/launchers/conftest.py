"""Gives each test a machine of its own, if scripts/launchers.sh has cut off the network."""

import contextlib
import socket
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
pytest.register_assert_rewrite("e2e_harness", "launched_runs")

import e2e_harness  # noqa: E402  (after the lines that find it)


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or socket.gethostname() != "localhost":
        pytest.exit("these tests start daemons: run them with scripts/launchers.sh", returncode=2)


@pytest.fixture
def machine(tmp_path_factory):
    with contextlib.closing(e2e_harness.Machine(tmp_path_factory.mktemp("m"))) as machine:
        yield machine
