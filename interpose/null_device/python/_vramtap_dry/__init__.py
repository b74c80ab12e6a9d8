"""The Python side of a dry run. It imports no package until the job does."""

from __future__ import annotations

from types import ModuleType

from . import refusals, uploads
from .imports import after_import, before_import


def _prepare_ranks(name: str) -> None:
    from . import ranks

    ranks.install()


def _prepare_pytorch(torch: ModuleType) -> None:
    refusals.check_pytorch(torch)
    from . import operators, steps

    # NVML's count obeys CUDA_VISIBLE_DEVICES, which names the cards of some other machine.
    torch.cuda._device_count_nvml = lambda: -1
    steps.install()
    torch.cuda._lazy_call(operators.install)


def _skip_assembly(compiler: ModuleType) -> None:
    """Triton's kernels never run, and assembling them is much of the time of compiling."""
    compiler.CUDABackend.make_cubin = staticmethod(lambda *arguments: b"not assembled")


def start() -> None:
    after_import("torch", _prepare_pytorch)
    for name in refusals.OTHER_FRAMEWORKS:
        before_import(name, refusals.check_importer)
    after_import("jax._src.xla_bridge", refusals.guard_jax)
    after_import("triton.backends.nvidia.compiler", _skip_assembly)
    before_import("torch", _prepare_ranks)
    uploads.install()
