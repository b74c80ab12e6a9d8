"""The jobs that a dry run cannot measure."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, NoReturn

from .messages import refuse, say

OLDEST_PYTORCH = (2, 6)
NEWEST_PYTORCH = (2, 16)
CUDA_RELEASES = ("12", "13")
OTHER_FRAMEWORKS = {"jax": "JAX", "cupy": "CuPy"}


def check_pytorch(torch: Any) -> None:
    version = str(torch.__version__)
    release = tuple(int(part) for part in version.split(".")[:2])
    cuda = torch.version.cuda
    if cuda is None:
        refuse(
            f"this PyTorch ({version}) is built without CUDA, so it has no GPU allocator to "
            "measure. Install a CUDA build, which needs no GPU: pip install --force-reinstall "
            "torch, from PyPI."
        )
    if release < OLDEST_PYTORCH or cuda.partition(".")[0] not in CUDA_RELEASES:
        refuse(
            f"a dry run needs PyTorch {OLDEST_PYTORCH[0]}.{OLDEST_PYTORCH[1]} or later, built for "
            f"CUDA {' or '.join(CUDA_RELEASES)}, and this is {version} for CUDA {cuda}. Install "
            "such a build, or trace the job on a GPU with no --dry."
        )
    if release > NEWEST_PYTORCH:
        say(
            f"PyTorch {version} is newer than any that a dry run was tried with "
            f"({NEWEST_PYTORCH[0]}.{NEWEST_PYTORCH[1]}). If the job fails, update vramtap."
        )


def _refuse_framework(name: str) -> NoReturn:
    refuse(
        f"a dry run works only with PyTorch, and this job uses {OTHER_FRAMEWORKS[name]}. Trace it "
        "on a GPU with no --dry; --limit SIZE makes that GPU act as a smaller one."
    )


def check_importer(name: str) -> None:
    """Libraries import whatever is installed, so only the user's own import counts."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    if frame is not None and "-packages/" not in frame.f_code.co_filename:
        _refuse_framework(name)


def guard_jax(bridge: Any) -> None:
    """With no GPU, JAX would quietly compute on the CPU."""
    bridge.backends = lambda: _refuse_framework("jax")
