"""The cards as NVML has them, from a `vramtap status` that stays running."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import threading
import uuid
from dataclasses import dataclass
from typing import Any

from vramtap._engine_files import COMMAND, Error, output_of, untraced_environment


@dataclass(frozen=True)
class Holder:
    """A process that holds memory on a card."""

    pid: int
    name: str | None
    bytes: int | None


class _StatusServer:
    """Ends with this process. It is not a child, so the job's wait() and signals miss it."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.Lock()
        self.socket, theirs = socket.socketpair()
        self.identity = os.fstat(self.socket.fileno())
        self.socket.settimeout(60)
        with theirs:
            subprocess.run(
                ["/bin/sh", "-c", '"$0" status --serve <&1 2>&1 &', COMMAND],
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env=untraced_environment(),
                start_new_session=True,
            )

    def has_its_socket(self) -> bool:
        """A job may close all descriptors, and then use the number for a file of its own."""
        try:
            return os.path.samestat(os.fstat(self.socket.fileno()), self.identity)
        except OSError:
            return False

    def __del__(self) -> None:
        if self.has_its_socket():
            self.socket.close()
        else:
            self.socket.detach()

    def read(self) -> str:
        reply = b""
        with self.lock:
            # If the server has ended, sending fails, but its error message can still be read.
            with contextlib.suppress(OSError):
                self.socket.send(b"\n", socket.MSG_NOSIGNAL)
            with contextlib.suppress(OSError):
                while not reply.endswith(b"\n") and (part := self.socket.recv(1 << 16)):
                    reply += part
        text = reply.decode(errors="replace")
        if not (text.startswith("{") and text.endswith("\n")):
            raise Error(text.strip().removeprefix("vramtap: ") or "NVML does not answer.")
        return text


_status: _StatusServer | None = None
_this_thread = threading.local()
_libc = ctypes.CDLL(None)


def _adopts_orphans() -> bool:
    get_child_subreaper, is_set = 37, ctypes.c_int()
    _libc.prctl(get_child_subreaper, ctypes.byref(is_set), 0, 0, 0)
    return os.getpid() == 1 or is_set.value != 0


def _status_json() -> str:
    global _status
    # A signal handler that interrupts a read would deadlock on the lock. A process that adopts
    # orphans would get the server as its child.
    if getattr(_this_thread, "is_reading", False) or _adopts_orphans():
        return output_of("status", "--json")
    try:
        _this_thread.is_reading = True
        status = _status
        if status is None or status.pid != os.getpid() or not status.has_its_socket():
            status = _status = _StatusServer()
        return status.read()
    except BaseException:
        _status = None  # a reply that is still on its way would be taken for the next
        raise
    finally:
        _this_thread.is_reading = False


def _uuid_of_context() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None
    device, identity = ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver.cuCtxGetDevice(ctypes.byref(device)) or driver.cuDeviceGetUuid(identity, device):
        return None
    return f"GPU-{uuid.UUID(bytes=identity.raw)}"


def current_card() -> dict[str, Any]:
    """This thread's current card; else one that this process uses; else the first visible."""
    cards: list[dict[str, Any]] = json.loads(_status_json())["devices"]
    if not cards:
        raise Error("NVML shows no GPU. Check that nvidia-smi works here.")
    current = _uuid_of_context()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0].strip()

    def likelihood(card: dict[str, Any]) -> tuple[bool, bool, bool]:
        return (
            current is not None and card["uuid"] == current,
            any(holder["pid"] == os.getpid() for holder in card["holders"]),
            visible != ""
            and (visible == str(card["index"]) or str(card["uuid"]).startswith(visible)),
        )

    return max(cards, key=likelihood)
