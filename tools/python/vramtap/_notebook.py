"""The IPython extension. Each cell is a region."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from vramtap import _kernel, _library
from vramtap._engine_files import Error
from vramtap._live import Region, now, report_so_far, sites_of, size_text


class TracedCells:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.cell: Region | None = None
        self.shows_figures = False
        self.failures = _library.ask().failures
        self.verdict = ""

    def before(self, _info: Any = None) -> None:
        # Some magics run a cell inside the one that has them.
        if self.cell is None:
            self.cell = Region(
                f"cell {len(self.shell.history_manager.input_hist_raw)}", busiest=True
            )
            self.cell.__enter__()

    def after(self, _result: Any = None) -> None:
        cell, self.cell = self.cell, None
        shows_figures, self.shows_figures = self.shows_figures, False
        if cell is None:
            return
        cell.__exit__()
        try:
            parts = self.explain_oom(cell)
            if shows_figures:
                parts += [f"GPU memory: {cell}", sites_of(cell, "added")]
        except Error as error:
            parts = [f"vramtap: {error}"] if shows_figures else []
        if parts:
            print(self.with_cell_names("\n".join(part.rstrip("\n") for part in parts if part)))

    def explain_oom(self, cell: Region) -> list[str]:
        failures_before, self.failures = self.failures, _library.ask().failures
        if self.failures == failures_before:
            return []
        # If a pool recovered from the failure, the verdict is the old one. Do not repeat it.
        verdict = report_so_far("--verdict")
        verdict = verdict[max(verdict.find("Out of memory"), 0) :]
        headline = verdict.partition(",")[0]
        if headline in ("", self.verdict):
            return []
        self.verdict = headline
        earlier = sites_of(cell, "earlier")
        return [verdict, earlier and f"Earlier cells still held\n{earlier}"]

    def with_cell_names(self, text: str) -> str:
        """A cell's file has a name like ipykernel_123/456.py."""
        files = getattr(self.shell.compile, "_filename_map", {})
        numbers = {os.path.basename(file): number for file, number in files.items()}

        def rename(match: re.Match[str]) -> str:
            number = numbers.get(match["file"], match["input"])
            name = match[0] if number is None else f"cell {number}, line {match['line']}"
            return name.ljust(len(match[0])) if text.startswith("  ", match.end()) else name

        pattern = (
            r"(ipykernel_\d+/(?P<file>\d+\.py)|<ipython-input-(?P<input>\d+)-\w+>):(?P<line>\d+)"
        )
        return re.sub(pattern, rename, text)


def totals_text() -> str:
    """What can be known without the library. It leaves PyTorch's counters as they are."""
    lines = []
    cuda: Any = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is not None and cuda.is_initialized():
        lines.append(
            f"PyTorch's own totals: {size_text(cuda.memory_allocated())} allocated, "
            f"{size_text(cuda.memory_reserved())} reserved; "
            f"peak {size_text(cuda.max_memory_allocated())} since it started or was reset"
        )
    try:
        card = now()
        free, total = size_text(card.free or 0), size_text(card.total or 0)
        lines.append(f"NVML's totals for the card: {free} free of {total}")
    except Error as error:
        lines.append(f"NVML's totals are unknown: {error}")
    return "\n".join(
        [*lines, "This kernel is not traced. Restart it for each cell's peak and sites."]
    )


class UntracedCells:
    def __init__(self) -> None:
        self.shows_figures = False

    def before(self, _info: Any = None) -> None:
        pass

    def after(self, result: Any = None) -> None:
        error = getattr(result, "error_in_exec", None)
        ran_out = "out of memory" in str(error).lower()
        if self.shows_figures or ran_out:
            print(totals_text())
        self.shows_figures = False


_cells: TracedCells | UntracedCells | None = None


def _take_out_magic(lines: list[str]) -> list[str]:
    """Turns %%vramtap into a line magic, so the cell keeps its line numbers, result and errors."""
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines and lines[first].split()[:1] == ["%%vramtap"]:
        return [
            *lines[:first],
            "get_ipython().run_line_magic('vramtap', '')\n",
            *lines[first + 1 :],
        ]
    return lines


def _magic(_line: str, _cell: str | None = None) -> None:
    """Shows this cell's peak of GPU memory, and the lines that held it."""
    if _cells is not None:
        _cells.shows_figures = True


def load(shell: Any) -> None:
    global _cells
    _cells = TracedCells(shell) if _library.is_traced() else UntracedCells()
    shell.events.register("pre_run_cell", _cells.before)
    shell.events.register("post_run_cell", _cells.after)
    shell.input_transformers_cleanup.append(_take_out_magic)
    shell.register_magic_function(_magic, "line_cell", "vramtap")
    if _library.is_traced():
        return
    remedy = "Start IPython with: vramtap run --quiet ipython."
    if hasattr(shell, "kernel"):
        try:
            _kernel.set_tracing_on_restart(shell.starting_dir, True)
            remedy = "Restart the kernel once, and run this cell again."
        except OSError as error:
            remedy = f"A restart cannot be arranged ({error}). Set XDG_CACHE_HOME."
    print(f"vramtap: not tracing yet. {remedy} Until then, %%vramtap shows only totals.")


def unload(shell: Any) -> None:
    global _cells
    if _cells is not None:
        _cells.after()
        shell.events.unregister("pre_run_cell", _cells.before)
        shell.events.unregister("post_run_cell", _cells.after)
        shell.input_transformers_cleanup.remove(_take_out_magic)
        _cells = None
    _kernel.set_tracing_on_restart(shell.starting_dir, False)
