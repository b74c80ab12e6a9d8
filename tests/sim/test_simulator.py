"""The simulated driver's own accounting, which the other tests take as the truth."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

SIM = Path(os.environ.get("VRAMTAP_BUILD", Path(__file__).parents[2] / "build")).resolve() / "sim"
MIB = 1 << 20
OVERHEAD = 256 * MIB
ROUTES = ["linked", "dlsym", "dlsym-per-thread", "proc", "proc2", "nested", "per-thread"]


class Shell:
    """A cuda-shell that is given commands a few at a time."""

    def __init__(self, route, environment):
        program = SIM / ("cuda-shell-linked" if route == "linked" else "cuda-shell")
        self.process = subprocess.Popen(
            [program, route],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, *lines):
        print(*lines, sep="\n", file=self.process.stdin, flush=True)

    def read_until_done(self):
        lines = (line.rstrip("\n") for line in self.process.stdout)
        return list(iter(lambda: next(lines), "done"))

    def run(self, *lines):
        self.send(*lines, "say done")
        return self.read_until_done()

    def status(self, line):
        return self.run(line)[-1].split(" -> ")[1]

    def used_after(self, *lines):
        """Runs lines that must succeed; gives the device's used bytes less one context."""
        *failures, info = self.run(*(f"quiet {line}" for line in (*lines, "info")))
        assert failures == []
        _, free, _, total = info.split()
        return int(total) - int(free) - OVERHEAD


@pytest.fixture
def environment(tmp_path):
    return {"LD_LIBRARY_PATH": str(SIM), "SIM_STATE": str(tmp_path / "state")}


@pytest.fixture
def start(environment):
    shells = []

    def start_shell(route="proc2", **variables):
        shell = Shell(route, environment | {name: str(value) for name, value in variables.items()})
        shells.append(shell)
        assert shell.status("context 0") == "CUDA_SUCCESS"
        return shell

    yield start_shell
    for shell in shells:
        shell.process.kill()
        shell.process.communicate()


def probe(environment, function, **variables):
    """Runs a function of this file in a new process: the libraries read their settings once."""
    command = [sys.executable, __file__, function.__name__]
    return subprocess.check_output(command, env=environment | variables, text=True).splitlines()


def print_nvml_processes():
    class Process(ctypes.Structure):
        _fields_ = (("pid", ctypes.c_uint), ("bytes", ctypes.c_uint64), ("mig", ctypes.c_uint * 2))

    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    device, count = ctypes.c_void_p(), ctypes.c_uint(0)
    assert nvml.nvmlInit_v2() == 0
    assert nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)) == 0
    query = nvml.nvmlDeviceGetComputeRunningProcesses_v3
    insufficient_size = 7
    assert query(device, ctypes.byref(count), None) == (insufficient_size if count.value else 0)
    processes = (Process * count.value)()
    assert query(device, ctypes.byref(count), processes) == 0
    for process in processes:
        print(process.pid, process.bytes)


def print_resolved_forms():
    cuda = ctypes.CDLL("libcuda.so.1")
    forms = {
        ctypes.cast(cuda[symbol], ctypes.c_void_p).value: symbol
        for symbol in ("cuMemAlloc", "cuMemAlloc_v2")
    }
    for version in (1000, 3010, 3020, 13000, 13010, 13020):
        address = ctypes.c_void_p()
        flags = ctypes.c_uint64(0)
        status = cuda.cuGetProcAddress(b"cuMemAlloc", ctypes.byref(address), version, flags)
        print(status, address.value and forms.get(address.value, "unexported"))


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_reaches_the_right_form_once(start, tmp_path, route):
    log = tmp_path / "log"
    start(route, SIM_LOG=log).run("alloc a 100", "alloc-async b 100")
    twin = "_ptsz" if route.endswith("per-thread") else ""
    calls = [symbol for symbol in log.read_text().split() if symbol.startswith("cuMem")]
    assert calls == ["cuMemAlloc_v2", f"cuMemAllocAsync{twin}"]


def test_the_resolver_chooses_by_version(environment):
    assert probe(environment, print_resolved_forms, SIM_DRIVER_VERSION="13010") == [
        "0 None",
        "0 cuMemAlloc",
        "0 cuMemAlloc_v2",
        "0 cuMemAlloc_v2",
        "0 unexported",
        "1 None",
    ]


@pytest.mark.parametrize(
    ("take", "give_back", "cost"),
    [
        ("alloc a 1001", "free a", 1001),
        ("pitch a 513 10", "free a", 10240),
        ("managed a 1M", "free a", 0),
        ("pinned a 1M", "free-pinned a", 0),
        ("host-alloc a 1M", "free-pinned a", 0),
        ("register a 1M", "unregister a", 0),
        ("array a 100 10", "destroy-array a", 4000),
        ("array3d a 10 10 10", "destroy-array a", 4000),
        ("array3d a 10 10 10 deferred", "destroy-array a", 0),
        ("mipmap a 4 4 3", "destroy-mipmap a", (16 + 4 + 1) * 4),
        ("bare-thread create h 2M", "release h", 2 * MIB),
        ("create h 2M host", "release h", 0),
        ("create-context c 0", "destroy-context c", OVERHEAD),
    ],
)
def test_each_kind_of_memory_costs_its_size_until_freed(start, take, give_back, cost):
    shell = start()
    assert shell.used_after(take) == cost
    assert shell.used_after(give_back) == 0
    assert shell.status(give_back) != "CUDA_SUCCESS"


def test_bad_calls_fail_and_cost_nothing(start):
    shell = start(SIM_FAIL="cuMemAllocManaged:2:999")
    assert shell.status("alloc-null") == "CUDA_ERROR_INVALID_VALUE"
    assert shell.status("free-address 0x123") == "CUDA_ERROR_INVALID_VALUE"
    assert shell.status("bare-thread alloc a 1") == "CUDA_ERROR_INVALID_CONTEXT"
    assert shell.status("alloc a 0xffffffffffffffff") == "CUDA_ERROR_OUT_OF_MEMORY"
    statuses = [shell.status("managed m 1") for _ in range(3)]
    assert statuses == ["CUDA_SUCCESS", "CUDA_ERROR_UNKNOWN", "CUDA_SUCCESS"]
    assert shell.used_after() == 0


def test_a_freed_address_is_reused(start):
    assert start().used_after("alloc a 100", "alloc b 7", "free a", "alloc c 200", "free a") == 7


def test_a_pool_grows_in_steps_and_shrinks_to_its_threshold(start):
    shell = start()
    assert shell.used_after("pool p", "threshold p 32M", "alloc-from a 1 p") == 32 * MIB
    assert shell.used_after("alloc-from b 64M p") == 96 * MIB
    assert shell.run("quiet pool-info p") == [f"reserved {96 * MIB} used {64 * MIB + 1}"]
    assert shell.used_after("free-async a", "free b") == 96 * MIB
    assert shell.used_after("sync") == 32 * MIB
    assert shell.used_after("trim p") == 0


def test_a_destroyed_pool_lasts_until_its_last_free(start):
    shell = start()
    assert shell.used_after("pool p", "alloc-from a 1 p", "destroy-pool p") == 32 * MIB
    assert shell.used_after("free a") == 0


def test_mapped_memory_lasts_until_every_handle_and_mapping_is_gone(start):
    shell = start()
    shell.used_after("create h 2M", "create k 4M", "map m h k", "retain again m")
    assert shell.used_after("release h", "release k") == 6 * MIB
    assert shell.status("unmap m 4M") == "CUDA_ERROR_INVALID_VALUE"
    assert shell.used_after("unmap m") == 2 * MIB
    assert shell.used_after("release again") == 0


def test_imported_memory_costs_nothing_more(start, tmp_path):
    shell = start()
    assert shell.used_after("alloc a 1M", f"ipc-export {tmp_path}/h a", "create h 2M") == 3 * MIB
    imports = [f"ipc-open b {tmp_path}/h", "export f h", "import k f", "map m k"]
    assert shell.used_after(*imports, "external e 1G", "external-buffer c e") == 3 * MIB
    assert shell.used_after("ipc-close b", "destroy-external e", "free c") == 3 * MIB


def test_a_graph_takes_memory_at_launch_and_keeps_it_until_trimmed(start):
    shell = start()
    capture = ["capture s", "alloc-async a 40M s", "free-async a s", "alloc-async b 1M s"]
    assert shell.used_after("stream s", *capture, "end-capture g s") == 0
    assert shell.used_after("launch g", "sync") == 64 * MIB
    assert shell.status("launch g") == "CUDA_ERROR_INVALID_VALUE"
    assert shell.used_after("graph-trim") == 32 * MIB
    assert shell.used_after("free b", "graph-trim") == 0


def test_an_allocation_node_takes_memory_at_launch(start):
    shell = start()
    assert shell.used_after("node-graph g a 40M") == 0
    assert shell.used_after("launch g") == 64 * MIB
    assert shell.used_after("free a", "graph-trim") == 0


def test_synchronising_ruins_a_capture(start):
    shell = start()
    shell.used_after("stream s", "capture s")
    assert shell.status("sync") == "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"
    assert shell.status("end-capture g s") == "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"


@pytest.mark.parametrize("ending", ["reset 0", "release-context 0"])
def test_a_context_takes_only_its_own_memory_with_it(start, ending):
    shell = start()
    shell.used_after("alloc a 5", "array r 8 8", "create h 2M", "alloc-async b 1", "context 0")
    assert shell.used_after("release-context 0") == 34 * MIB + 5 + 256
    assert shell.used_after(ending, "context 0") == 34 * MIB


def test_threads_leave_the_books_balanced(start):
    loops = [f"spawn repeat 2000 alloc {name} 4K ; free {name}" for name in "abcd"]
    assert start().used_after(*loops, "join") == 0


def test_processes_share_a_device_until_they_die(start):
    first, second = start(SIM_CAPACITY=1024 * MIB), start(SIM_CAPACITY=1024 * MIB)
    first.used_after("close-all", "alloc a 512M")
    assert second.status("alloc a 1") == "CUDA_ERROR_OUT_OF_MEMORY"
    first.send("kill")
    os.waitid(os.P_PID, first.process.pid, os.WEXITED | os.WNOWAIT)  # A zombie holds nothing.
    assert second.used_after("alloc a 768M") == 768 * MIB


@pytest.mark.parametrize("way", ["fork", "clone"])
def test_a_child_pays_only_for_its_context_and_what_it_takes(start, way):
    shell = start()
    shell.used_after("alloc a 1000")
    output = shell.run(way, "quiet free a", "quiet alloc b 7", "quiet info", "end")
    free = 8192 * MIB - 2 * OVERHEAD - 1007
    assert output == [f"free {free} total {8192 * MIB}", f"{way} -> exit 0"]
    assert shell.used_after() == 1000


def test_exec_gives_everything_back(start, environment, tmp_path):
    (tmp_path / "next").write_text("say done\nsleep 60000\n")
    shell = start()
    shell.send(f"exec {tmp_path}/next")
    shell.read_until_done()
    assert probe(environment, print_nvml_processes) == []


def test_nvml_shows_each_process_on_its_device(start, environment):
    shell = start(SIM_DEVICES=2)
    shell.used_after("alloc a 5", "context 1", "alloc b 7")
    pid = shell.process.pid
    assert probe(environment, print_nvml_processes, SIM_DEVICES="2") == [f"{pid} {OVERHEAD + 5}"]
    foreign = {"SIM_DEVICES": "2", "SIM_NVML_REVERSED": "1", "SIM_NVML_PID_OFFSET": "100"}
    assert probe(environment, print_nvml_processes, **foreign) == [f"{pid + 100} {OVERHEAD + 7}"]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
