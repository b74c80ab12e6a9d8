"""Figures of this process, as it runs."""

from __future__ import annotations

from vramtap import _cards, _library
from vramtap._engine_files import Error, output_of
from vramtap._library import QuestionFlag, Reply


def size_text(size: int) -> str:
    value, units = float(abs(size)), ["B", "KiB", "MiB", "GiB", "TiB"]
    while value >= 1023.5 and len(units) > 1:
        value, units = value / 1024, units[1:]
    decimals = 0 if units[0] == "B" or value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{'-' * (size < 0)}{value:.{decimals}f} {units[0]}"


def _ask_or_error(region: int = 0, flags: QuestionFlag = QuestionFlag.NONE) -> Reply | Error:
    """Returns an error instead of raising it, so that only reading a figure can stop the job."""
    try:
        return _library.ask(region, flags)
    except Error as error:
        return error.with_traceback(None)  # its frames would keep the job's tensors alive


def _checked(answer: Reply | Error) -> Reply:
    if isinstance(answer, Error):
        raise type(answer)(*answer.args)
    return answer


class Now:
    """The current device at one instant, in bytes. The card's figures need no tracing."""

    def __init__(self) -> None:
        self._answer = _ask_or_error()
        try:
            card = _cards.current_card()
        except Error:
            if isinstance(self._answer, Error):
                raise
            card = {"uuid": None, "total": None, "free": None, "holders": []}
        self.uuid: str | None = card["uuid"]
        self.total: int | None = card["total"]
        self.free: int | None = card["free"]
        self.holders = [
            _cards.Holder(one["pid"], one["name"], one["bytes"]) for one in card["holders"]
        ]

    @property
    def allocated(self) -> int:
        return _checked(self._answer).allocated

    @property
    def peak(self) -> int:
        """The most that has been allocated so far."""
        return _checked(self._answer).peak

    @property
    def reserved(self) -> int:
        return _checked(self._answer).reserved

    @property
    def footprint(self) -> int | None:
        """None until NVML has shown this process."""
        return _checked(self._answer).footprint or None

    def __repr__(self) -> str:
        names = ["free", "total"]
        if isinstance(self._answer, Reply):
            names = ["allocated", "peak", "reserved", "footprint", *names]
        sizes = ((name, getattr(self, name)) for name in names)
        known = (f"{name} {size_text(size)}" for name, size in sizes if size is not None)
        return f"<{', '.join(known)}>"


def now() -> Now:
    """The figures of the current device. It does not synchronise, and makes no context."""
    return Now()


class Region:
    """Allocated bytes on one device between the start and the end of a `with` block.

    They are those of the whole process: all threads, all pools, and direct allocations. Inside the
    block, they are the figures so far.
    """

    def __init__(self, name: str, *, busiest: bool = False) -> None:
        self.name = name
        self._flags = QuestionFlag.ON_ANY_DEVICE if busiest else QuestionFlag.NONE
        self._number: int | None = None
        self._answer: Reply | Error = Error("this region has not begun. Use it in a `with`.")

    def __enter__(self) -> Region:
        if self._number is not None:
            raise Error("this region is open already. Make another with vramtap.region().")
        self._number = _library.begin_region(self.name)
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._number is not None:
            self._answer = _ask_or_error(self._number, self._flags | QuestionFlag.ENDS_REGION)
        self._number = None

    def _reply(self) -> Reply:
        if self._number is None:
            return _checked(self._answer)
        return _library.ask(self._number, self._flags)

    @property
    def peak(self) -> int:
        """The most that was allocated, with what was there before."""
        return self._reply().peak

    @property
    def added(self) -> int:
        """The peak, less what was allocated at the start."""
        reply = self._reply()
        return reply.peak - reply.at_start

    @property
    def retained(self) -> int:
        """What was allocated at the end, less that at the start. It may be negative."""
        reply = self._reply()
        return reply.allocated - reply.at_start

    def __str__(self) -> str:
        return ", ".join(
            f"{name} {size_text(getattr(self, name))}" for name in ("peak", "added", "retained")
        )

    def __repr__(self) -> str:
        try:
            return f"<region {self.name!r}: {self}>"
        except Error:
            return f"<region {self.name!r}, with no figures>"


def region(name: str, *, busiest: bool = False) -> Region:
    """A region to use in a `with`. Regions may nest, and appear by name in reports and diffs.

    Its device is the one that is current at its end; with `busiest`, or if none is, the one on
    which most was added. Untraced, entering it does nothing, and its figures raise NotTraced.
    """
    return Region(name, busiest=busiest)


def report_so_far(*options: str) -> str:
    """`vramtap report` on this process's trace, brought up to now."""
    trace = _library.ask(0, QuestionFlag.MAKES_TRACE_READABLE).trace
    return output_of("report", "--brief", *options, "--", trace)


def sites_of(ended: Region, part: str) -> str:
    """A table of the lines, "added" or "earlier", that held memory at the region's peak."""
    return report_so_far(f"--at=region:{ended.name}", f"--part={part}")
