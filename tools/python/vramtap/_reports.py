"""A run's report as objects. Each has the whole of its JSON in `data`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from vramtap._engine_files import Error, output_of

Json = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    current: int
    peak: int
    peak_time: float


@dataclass(frozen=True)
class Frame:
    function: str | None
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Site:
    bytes: int
    count: int
    category: str
    pool: str | None
    op: str | None
    dtype: str | None
    shape: list[int] | None
    frame: Frame | None  # the innermost of your own code
    kept_by: str | None
    module: str | None
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Retainer:
    path: str
    bytes: int
    count: int
    also: list[str]
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Module:
    path: str
    bytes: int  # without its submodules
    categories: dict[str, int] = field(repr=False)
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Finding:
    kind: str
    bytes: int
    message: str
    remedy: str
    frame: Frame | None
    kept_by: str | None
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Device:
    index: int | None
    uuid: str | None
    name: str | None
    total: int | None
    allocated: Figure
    reserved: Figure
    footprint: Figure | None
    categories: dict[str, int] | None = field(repr=False)
    sites: list[Site] = field(repr=False)
    retainers: list[Retainer] = field(repr=False)
    modules: list[Module] = field(repr=False)
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    rank: int | None
    command: list[str]
    warnings: list[str]
    devices: list[Device]
    findings: list[Finding]
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Run:
    complete: bool
    processes: list[Process]
    data: Json = field(repr=False)

    @property
    def device(self) -> Device:
        """The only device of the only process."""
        devices = [device for process in self.processes for device in process.devices]
        if len(devices) != 1:
            raise Error(
                f"this run has {len(devices)} devices in all. Use .processes, "
                "or give load() a rank, pid or device."
            )
        return devices[0]


def _from_json(kind: type[T], data: Json, **converted: Any) -> T:
    """Fills each field of a dataclass from `converted`, or else from the JSON key of its name."""
    values = {**data, "data": data, **converted}
    return kind(**{name: values[name] for name in kind.__annotations__})


def _frame(place: Json) -> Frame | None:
    frame = place["forward_frame"] or place["user_frame"]
    return _from_json(Frame, frame) if frame else None


def _device(data: Json) -> Device:
    return _from_json(
        Device,
        data,
        allocated=_from_json(Figure, data["allocated"]),
        reserved=_from_json(Figure, data["reserved"]),
        footprint=_from_json(Figure, data["footprint"]) if data["footprint"] else None,
        sites=[_from_json(Site, site, frame=_frame(site)) for site in data["sites"]],
        retainers=[_from_json(Retainer, one) for one in data["retainers"]],
        modules=[_from_json(Module, one) for one in data["modules"]],
    )


def _process(data: Json) -> Process:
    devices = [_device(device) for device in data["devices"]]
    findings = [_from_json(Finding, one, frame=_frame(one)) for one in data["findings"]]
    return _from_json(Process, data, devices=devices, findings=findings)


def load(
    run: str | os.PathLike[str] | None = None,
    *,
    at: str = "peak",
    rank: int | None = None,
    pid: int | None = None,
    device: int | str | None = None,
    own: Sequence[str] = (),
) -> Run:
    """Reads a run folder or a trace; by default the newest run here. It needs no GPU.

    The options are those of `vramtap report`.
    """
    chosen = {"at": at, "rank": rank, "pid": pid, "device": device}
    options = [f"--{name}={value}" for name, value in chosen.items() if value is not None]
    options += [f"--own={package}" for package in ([own] if isinstance(own, str) else own)]
    data = json.loads(
        output_of("report", "--json", *options, *([] if run is None else ["--", run]))
    )
    return Run(data["complete"], [_process(process) for process in data["processes"]], data)
