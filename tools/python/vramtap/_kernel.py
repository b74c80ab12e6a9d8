"""Gets the library into a Jupyter kernel, which can only be done as the kernel starts."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import time
from pathlib import Path

from vramtap._engine_files import restart_traced
from vramtap._library import is_traced

MARKER_LIFETIME = 24 * 3600  # seconds


def _marker_file(starting_folder: str) -> Path:
    """It exists if this notebook wants tracing. If the notebook is unknown, its folder is used."""
    notebook = os.environ.get("JPY_SESSION_NAME") or starting_folder
    key = hashlib.sha256(os.fsencode(f"{sys.prefix}\n{notebook}")).hexdigest()[:32]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vramtap/kernels", key)


def set_tracing_on_restart(starting_folder: str, is_wanted: bool) -> None:
    marker = _marker_file(starting_folder)
    if is_wanted:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    else:
        marker.unlink(missing_ok=True)


def restart_if_wanted() -> None:
    """_vramtap_start runs this as a kernel starts."""
    with contextlib.suppress(OSError, RuntimeError):
        age = time.time() - _marker_file(os.getcwd()).stat().st_mtime
        if age < MARKER_LIFETIME and not is_traced():
            restart_traced()


def register(arguments: list[str]) -> None:
    import argparse

    parser = argparse.ArgumentParser(
        prog="vramtap kernel",
        description="Register a traced Jupyter kernel for this Python environment",
        epilog="Example: vramtap kernel --name gpu. To undo it: jupyter kernelspec remove gpu",
    )
    parser.add_argument("--name", default="vramtap", help="its name (default: vramtap)")
    parser.add_argument(
        "--sys-prefix", action="store_true", help="for this environment's Jupyter only"
    )
    options = parser.parse_args(arguments)
    try:
        folder = _install(options.name, options.sys_prefix)
    except ImportError:
        parser.exit(
            2,
            f"vramtap: a kernel needs ipykernel. Run: {sys.executable} -m pip install ipykernel\n",
        )
    except (OSError, ValueError) as error:
        parser.exit(
            2,
            f"vramtap: cannot register the kernel: {error}. Try another --name, or --sys-prefix.\n",
        )
    print(f'Registered {folder}. In Jupyter, choose the kernel "Python ({options.name})".')


def _install(name: str, for_prefix: bool) -> str:
    import json
    import tempfile

    import ipykernel  # noqa: F401  (the kernel would fail without it)
    from jupyter_client.kernelspec import KernelSpecManager

    spec = {
        "argv": [sys.executable, "-m", "vramtap._launcher", "-f", "{connection_file}"],
        "display_name": f"Python ({name})",
        "language": "python",
    }
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "spec")
        source.mkdir()
        (source / "kernel.json").write_text(json.dumps(spec, indent=1))
        prefix = sys.prefix if for_prefix else None
        return KernelSpecManager().install_kernel_spec(
            str(source), name, user=not for_prefix, prefix=prefix
        )
