"""Gives each test a machine of its own."""

import contextlib

import pytest

pytest.register_assert_rewrite("e2e_harness", "guarded_project")

import e2e_harness  # noqa: E402  (after the line that gives its assertions their detail)
import guarded_project  # noqa: E402
import python_package  # noqa: E402


@pytest.fixture(scope="session")
def new_machine(tmp_path_factory):
    """For fixtures whose one run many tests look at."""
    if not (e2e_harness.PROGRAMS / "plugin_host").exists():
        pytest.fail(f"{e2e_harness.BUILD} is not built: run scripts/build.sh", pytrace=False)
    with contextlib.ExitStack() as machines:
        yield lambda: machines.enter_context(
            contextlib.closing(e2e_harness.Machine(tmp_path_factory.mktemp("machine")))
        )


@pytest.fixture
def machine(new_machine):
    with contextlib.closing(new_machine()) as machine:
        yield machine


@pytest.fixture
def project(machine):
    """A working folder in which commands run under vramtap-guard."""
    return guarded_project.Project(machine)


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """An environment with the Python package, pytest and ipykernel."""
    return python_package.with_package(tmp_path_factory.mktemp("environment"))
