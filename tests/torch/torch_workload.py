"""Builds the workload for one PyTorch version, and runs scripts on it, bare or under vramtap."""

import hashlib
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from torch_wheels import fetch, release

SOURCES = Path(__file__).resolve().parent / "workload"
BUILD = Path(os.environ.get("VRAMTAP_BUILD") or SOURCES.parents[2] / "build").resolve()
STAGE = BUILD / "stage"
PARTS = BUILD / "tests" / "torch"

DEVICES = 2
CAPACITY = 4 << 30
UNLISTED = 16 << 20  # a real card takes this beyond the footprint; the simulated one does not

# The environment that selects each way of allocating.
BACKENDS = {
    "native": {},
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "uncached": {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
}


@dataclass(frozen=True)
class Run:
    """A finished run. `devices` is what the workload printed, by device index."""

    devices: dict[int, dict]
    stderr: str
    traces: Path

    def report(self, *options: str) -> dict:
        """The run's one process in `vramtap report --json`."""
        command = [STAGE / "bin" / "vramtap", "report", self.traces, "--json", *options]
        report = json.loads(_execute(command).stdout)
        assert report["complete"]
        (process,) = report["processes"]
        return process

    def fit(self) -> list[dict]:
        """The devices of `vramtap fit --json`, in CUDA's order."""
        command = [STAGE / "bin" / "vramtap", "fit", self.traces, "--json"]
        return json.loads(_execute(command).stdout)["devices"]


def ooms(run: Run) -> int:
    return sum(device["torch"]["num_ooms"] for device in run.devices.values())


@dataclass(frozen=True)
class Workload:
    version: str
    library: Path

    @property
    def release(self) -> tuple[int, int]:
        return release(self.version)

    def run(
        self, folder: Path, backend: str, scripts: tuple[str, ...], *, traced: bool, **variables
    ) -> Run:
        """Runs each script on its own thread. `folder` is an empty one for the run's files."""
        paths = [folder / f"script-{number}.txt" for number in range(len(scripts))]
        for path, script in zip(paths, scripts, strict=True):
            path.write_text(script)

        ours = ("PYTORCH_", "VRAMTAP_", "SIM_", "CUDA_", "LD_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        environment |= BACKENDS[backend]
        environment |= {
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "SIM_DEVICES": str(DEVICES),
            "SIM_CAPACITY": str(CAPACITY),
            "SIM_STATE": str(folder / "sim-state"),
        }
        if traced:
            environment |= {
                "LD_PRELOAD": str(STAGE / "lib" / "libvramtap.so"),
                "VRAMTAP_OUT": str(folder / "traces"),
                "VRAMTAP_QUIET": "1",
            }
        environment |= {name: str(value) for name, value in variables.items() if value is not None}
        # The collector holds stderr, so reading that to its end also waits for the trace.
        result = _execute([PARTS / "torch_launcher", self.library, *paths], environment)
        devices = {device["index"]: device for device in json.loads(result.stdout)["devices"]}
        # PyTorch stamps its warnings with the time, which would make any two runs differ.
        stderr = re.sub(r"\[W\d+ [\d:.]+", "[W", result.stderr)
        return Run(devices, stderr, folder / "traces")


def build(version: str, folder: Path) -> Workload:
    """Links the version's workload in `folder`. Raises Unavailable if there is no such wheel."""
    torch = fetch(version)
    toolchain = json.loads((PARTS / "toolchain.json").read_text())
    binding = _compile_binding(version, torch, toolchain)

    library = folder / "workload.so"
    command = [toolchain["compiler"], "-shared", "-pthread", "-o", library, binding]
    command += ["-Wl,--undefined=run_workload", PARTS / "libtorch_interpreter.a"]
    command += [f"-L{torch / 'lib'}", f"-Wl,-rpath,{torch / 'lib'}", "-lc10_cuda", "-lc10", "-ldl"]
    command += [BUILD / "sim" / _runtime_soname(torch)]
    _execute(command)
    return Workload(version, library)


def _compile_binding(version: str, torch: Path, toolchain: dict) -> Path:
    """PyTorch's headers take seconds to compile, so the object is cached beside them."""
    major, minor = release(version)
    source = SOURCES / "binding.cpp"
    command = [toolchain["compiler"], "-std=c++20", "-O0", "-g", "-fPIC", "-Wall", "-Wextra"]
    command += [f"-DTORCH_RELEASE={100 * major + minor}"]
    command += [f"-D_GLIBCXX_USE_CXX11_ABI={int((major, minor) >= (2, 7))}"]
    command += [f"-isystem{path}" for path in [torch / "include", *toolchain["includes"]]]
    command += ["-c", source]

    inputs = repr(command) + source.read_text() + source.with_suffix(".h").read_text()
    cached = torch / f"binding-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.o"
    if not cached.exists():
        partial = cached.with_suffix(f".{os.getpid()}.partial")
        _execute([*command, "-o", partial])
        partial.rename(cached)
    return cached


def _runtime_soname(torch: Path) -> str:
    """The simulated runtime that the wheel's libc10_cuda names as a dependency."""
    image = (torch / "lib" / "libc10_cuda.so").read_bytes()
    for path in (BUILD / "sim").glob("libcudart.so.*"):
        if path.name.encode() in image:
            return path.name
    raise RuntimeError(f"{torch} needs a libcudart that runtime/CMakeLists.txt does not build")


def _execute(command: list, environment: dict | None = None) -> subprocess.CompletedProcess:
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=180, check=False
    )
    if result.returncode != 0:
        line = " ".join(map(str, command))
        raise RuntimeError(f"{line}\nended with status {result.returncode}:\n{result.stderr}")
    return result
