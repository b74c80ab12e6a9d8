"""Makes virtual environments with a whole PyTorch, in a cache outside the checkout.

Run it as a program to make them ahead of the tests. It prints their Pythons, separated by colons.
"""

import os
import subprocess
import sys
from pathlib import Path

ALL_VERSIONS = (
    *("2.6.0", "2.7.1", "2.8.0", "2.9.1", "2.10.0"),  # CUDA 12
    *("2.11.0", "2.12.1", "2.13.0", "2.14.1", "2.15.0", "2.16.0"),  # CUDA 13
)
PACKAGES = ("transformers==5.27.1", "accelerate", "torchvision", "setuptools")
PACKAGES += ("peft==0.22.0", "bitsandbytes==0.51.0", "lightning==2.6.6")


class Unavailable(Exception):
    """The environment is not cached and cannot be made here."""


def selected_versions():
    """The versions in VRAMTAP_DRY_VERSIONS, separated by commas or spaces; or `all`."""
    words = os.environ.get("VRAMTAP_DRY_VERSIONS", "").replace(",", " ").split()
    return ALL_VERSIONS if words == ["all"] else tuple(words) or ALL_VERSIONS[-1:]


def python_with(version):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "vramtap" / f"whole-torch-{version}"
    python, mark = folder / "bin/python", folder / "complete"
    if not mark.exists() or mark.read_text() != " ".join(PACKAGES):
        uv = [sys.executable, "-m", "uv", "--quiet"]
        try:
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
            install = [*uv, "pip", "install", "--python", python, f"torch=={version}", *PACKAGES]
            subprocess.run(install, check=True)
        except subprocess.CalledProcessError as error:
            raise Unavailable(f"torch {version} could not be installed (offline?)") from error
        mark.write_text(" ".join(PACKAGES))
    return python


if __name__ == "__main__":
    try:
        print(":".join(str(python_with(version)) for version in selected_versions()))
    except Unavailable as error:
        sys.exit(str(error))
