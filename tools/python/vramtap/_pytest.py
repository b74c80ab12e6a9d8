"""The pytest plugin. In a run that is not traced, it only warns of unchecked limits."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from vramtap import _library
from vramtap._engine_files import Error, read_proc_strings, restart_traced
from vramtap._live import Region, sites_of, size_text

FIGURES = ("peak", "added", "retained")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("vramtap").addoption(
        "--vramtap",
        action="store_true",
        help="list each test's peak of GPU memory, and enforce vram_limit marks",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The library can only be loaded at the start, so this starts again, before any conftest."""
    if not early_config.known_args_namespace.vramtap or _library.is_traced():
        return
    # A program that hosts pytest must not be run twice. It may have rewritten sys.argv.
    command = read_proc_strings("/proc/self/cmdline")[-len(sys.argv) :]
    if command[1:] == sys.argv[1:] and Path(command[0]).name in ("pytest", "py.test", "-mpytest"):
        if capture := early_config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
        restart_traced()
    raise pytest.UsageError(
        "--vramtap cannot start tracing here. Put `vramtap run` before the command."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "vram_limit(size): with --vramtap, fail if the test adds more GPU memory, as in '2GiB'",
    )


def _limit_of(item: pytest.Item) -> int | None:
    mark = item.get_closest_marker("vram_limit")
    if mark is None:
        return None
    sizes = [*mark.args, *mark.kwargs.values()]
    if len(sizes) != 1:
        raise ValueError('it takes one size, as in vram_limit("2GiB").')
    return _library.read_size(str(sizes[0]))


def _failure_of(item: pytest.Item, region: Region) -> str | None:
    try:
        limit = _limit_of(item)
        if limit is None or region.added <= limit:
            return None
    except (Error, ValueError) as error:
        return f"vram_limit cannot be checked: {error}"
    excess = (
        f"which is {size_text(region.added - limit)} above its vram_limit of {size_text(limit)}"
    )
    try:
        blame = f"Made by the test, and alive at its peak:\n{sites_of(region, 'added')}"
    except Error as error:
        blame = f"The sites are unknown: {error}"
    return f"The test added {size_text(region.added)} of GPU memory, {excess}.\n{blame}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if not _library.is_traced():
        yield
        return
    with Region(item.nodeid, busiest=True) as region:
        outcome = yield
    try:
        item.user_properties += [(f"vram_{name}", getattr(region, name)) for name in FIGURES]
    except Error as error:
        item.user_properties.append(("vram_error", str(error)))
    if outcome.excinfo is None and (fault := _failure_of(item, region)):
        outcome.force_exception(pytest.fail.Exception(fault, pytrace=False))


def pytest_collection_finish(session: pytest.Session) -> None:
    if not _library.is_traced() and any(
        item.get_closest_marker("vram_limit") for item in session.items
    ):
        warnings.warn(
            pytest.PytestWarning("vram_limit is not checked without --vramtap"), stacklevel=1
        )


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not config.getoption("vramtap"):
        return
    reports = [one for group in terminalreporter.stats.values() for one in group]
    tests = [
        (dict(one.user_properties), one.nodeid)
        for one in reports
        if getattr(one, "when", "") == "call"
    ]
    rows = [(figures, name) for figures, name in tests if figures.get("vram_peak")]
    terminalreporter.section("GPU memory")
    if rows:
        terminalreporter.line("".join(f"{name:>11}" for name in FIGURES))
    for figures, name in sorted(rows, key=lambda row: -row[0]["vram_added"]):
        sizes = "".join(f"{size_text(figures[f'vram_{one}']):>11}" for one in FIGURES)
        terminalreporter.line(f"{sizes}  {name}")
    errors = [figures["vram_error"] for figures, _ in tests if "vram_error" in figures]
    if errors:
        terminalreporter.line(f"{len(errors)} not measured: {errors[0]}")
    if unused := len(tests) - len(rows) - len(errors):
        terminalreporter.line(f"{unused} had none allocated.")
