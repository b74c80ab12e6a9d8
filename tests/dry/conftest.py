"""`dry` runs a program on the newest PyTorch, and `dry_everywhere` on each selected one."""

import functools

import dry_runs
import pytest
import torch_environments


def runner(version, folder):
    try:
        return functools.partial(dry_runs.run, torch_environments.python_with(version), folder)
    except torch_environments.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def dry(tmp_path):
    return runner(torch_environments.selected_versions()[-1], tmp_path)


@pytest.fixture(params=torch_environments.selected_versions())
def dry_everywhere(request, tmp_path):
    return runner(request.param, tmp_path)
