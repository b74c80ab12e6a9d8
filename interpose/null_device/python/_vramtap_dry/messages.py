"""What a dry run says to the user, and how it ends a job."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import NoReturn


def say(sentence: str) -> None:
    os.write(2, f"vramtap: {sentence}\n".encode(errors="replace"))


def end_job(status: int) -> NoReturn:
    """An exception would not do: the job could catch it, or be on another thread."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the job may have closed or replaced it
            stream.flush()
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.terminate()
    os._exit(status)


def refuse(reason: str) -> NoReturn:
    say(reason)
    end_job(2)
