"""`vramtap run --dry` with no PyTorch: options, refusals, and the null device's functions."""

import json
import subprocess
import sys
import textwrap

import pytest
from e2e_harness import GIB, MIB, lines, shell

CARD_NAMES = [
    ("t4", "T4", 14.58),
    ("L4", "L4", 21.95),
    ("a10", "A10", 21.98),
    ("3090", "RTX 3090", 23.69),
    ("rtx4090", "RTX 4090", 23.64),
    (" RTX-5090 ", "RTX 5090", 31.36),
    ("a100", "A100", 79.15),
    ("a100 80GB", "A100", 79.15),
    ("A100_40gb", "A100-40GB", 39.38),
    ("NVIDIA H100 80GB HBM3", "H100", 79.18),
    ("h200", "H200", 139.8),
    ("b200", "B200", 178.35),
    ("24gb", "a card of 24.0 GiB", 24 * 0.97),
]


def dry(machine, *arguments, script="", **variables):
    return machine.vramtap("run", "--dry", "-o", "run", *arguments, script=script, **variables)


def dry_python(machine, source, *options, **variables):
    (machine.folder / "job.py").write_text(textwrap.dedent(source))
    return dry(machine, *options, sys.executable, "job.py", **variables)


def install(machine, name, source):
    """Puts a stand-in for a package where pip would, and returns the variable that finds it."""
    file = machine.root / "site-packages" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source)
    return {"PYTHONPATH": machine.root / "site-packages"}


@pytest.mark.parametrize(("given", "card", "gibibytes"), CARD_NAMES)
def test_a_card_is_found_however_it_is_typed(machine, given, card, gibibytes):
    assert dry(machine, "--gpu", given, *shell(), script=lines("context 0")).status == 0
    process = machine.process()
    assert process["dry"]["card"] == card
    assert process["dry"]["measured"] == (card[0] in "Ha")
    assert process["devices"][0]["total"] / GIB == pytest.approx(gibibytes, abs=0.01)
    assert ("GPU 0  a stand-in card," in machine.text()) == card.startswith("a card of")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dry", "--gpu", "V100"], "no card named 'V100'. Give its size, such as 48GiB, or one"),
        (["--dry", "--gpu", "24"], "24"),
        (["--dry", "--gpu", ""], "--gpu"),
        (["--dry", "--gpu", "9TiB"], "between 1GiB and 4TiB"),
        (["--dry", "--world-size", "0"], "--world-size: '0' is not a whole number"),
        (["--dry", "--steps", "few"], "--steps: 'few'"),
        (["--dry", "--limit", "8GiB"], "excludes"),
        (["--gpu", "H100"], "--gpu requires --dry"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(machine, options, message):
    result = machine.vramtap("run", *options, "echo", "ran")
    assert result.outcome == (2, "")
    assert message in result.stderr
    assert list(machine.folder.iterdir()) == []


def test_a_run_on_a_real_driver_is_not_dry_and_loads_no_null_device(machine):
    result = machine.vramtap("run", "cat", "/proc/self/maps")
    assert "libvramtap.so" in result.stdout and "vramtap/dry" not in result.stdout
    machine.play("alloc a 1M")
    assert (machine.process()["dry"], machine.device()["ranges"]) == (None, None)


def test_the_machine_s_own_driver_gets_no_call(machine):
    script, log = lines("context 0", "alloc a 20G"), machine.root / "calls"
    result = dry(machine, "--write", "/", *shell("linked"), script=script, SIM_LOG=log)
    assert "alloc a 20G -> CUDA_SUCCESS" in result.stdout
    assert not log.exists()
    assert machine.device()["allocated"]["peak"] == 20 * GIB
    assert "OUT_OF_MEMORY" in machine.plain(shell("linked"), script, SIM_LOG=log).stdout
    assert log.exists()


def test_a_gate_between_a_real_and_a_dry_run_says_which_is_dry(machine):
    machine.play("alloc a 100M")
    machine.out.rename(machine.folder / "real")
    dry(machine, *shell(), script=lines("context 0", "alloc a 200M"))
    result = machine.vramtap("diff", "real", "run", "--fail-above", "5%")
    assert result.status == 1
    assert "The later run" in result.stdout and "This is a dry run for H100" in result.stdout
    assert machine.vramtap("report", "run", "--html", "page.html").status == 0


@pytest.mark.parametrize(
    ("version", "cuda", "status", "message"),
    [
        ("2.9.0+cpu", None, 2, "built without CUDA"),
        ("2.5.1+cu124", "12.4", 2, "needs PyTorch 2.6 or later"),
        ("2.6.0+cu118", "11.8", 2, "this is 2.6.0+cu118 for CUDA 11.8"),
        ("3.1.0", "14.0", 2, "built for CUDA 12 or 13"),
    ],
)
def test_a_pytorch_that_cannot_run_dry_is_refused(machine, version, cuda, status, message):
    source = f"__version__ = {version!r}\nclass version: cuda = {cuda!r}\n"
    job = "try:\n    import torch\nexcept BaseException:\n    pass\nprint('went on')"
    result = dry_python(machine, job, **install(machine, "torch.py", source))
    assert result.outcome == (status, "")
    assert message in result.stderr and "nstall" in result.stderr


@pytest.mark.parametrize(("module", "title"), [("jax", "JAX"), ("cupy", "CuPy")])
def test_another_framework_is_refused_unless_only_a_library_imports_it(machine, module, title):
    install(machine, f"{module}.py", "")
    variables = install(machine, "library.py", f"import {module}")
    assert dry_python(machine, "import library", **variables).status == 0
    result = dry_python(machine, f"import {module}", **variables)
    assert result.status == 2
    assert f"this job uses {title}. Trace it on a GPU" in result.stderr


def test_the_user_s_own_sitecustomize_still_runs(machine):
    variables = install(machine, "sitecustomize.py", "print('mine')")
    assert dry_python(machine, "", **variables).stdout == "mine\n"


def test_loggers_are_turned_off_and_private_caches_are_removed(machine):
    variables = install(machine, "wandb.py", "def init(mode=None): return mode")
    job = """
        import json, os, wandb
        print(json.dumps({"mode": wandb.init(mode="online"), **os.environ}))
    """
    variables |= {"MLFLOW_TRACKING_URI": "http://team", "TMPDIR": machine.root}
    seen = json.loads(dry_python(machine, job, WANDB_MODE="online", **variables).stdout)
    assert (seen["mode"], seen["WANDB_MODE"]) == ("disabled", "disabled")
    assert seen["MLFLOW_TRACKING_URI"].startswith(str(machine.root / "vramtap-"))
    assert list(machine.root.glob("vramtap-caches-*")) == []


def compile_library(machine, name, source, *options):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", machine.folder / name]
    subprocess.run([*command, *options], input=source, text=True, check=True)


def test_a_function_that_the_null_device_lacks_fails_with_a_message(machine):
    compile_library(machine, "libcublas.so", "int cublasFromTheFuture(void) { return 0; }")
    extension = """
        void* __cudaRegisterFatBinary(void);
        int cublasFromTheFuture(void), cudaFree(void*);
        __attribute__((constructor)) static void start(void) { __cudaRegisterFatBinary(); }
        int work(void) { cudaFree(0); return cublasFromTheFuture(); }
    """
    compile_library(machine, "extension.so", extension, machine.folder / "libcublas.so")
    job = """
        import ctypes
        print(ctypes.CDLL("./extension.so").work(), ctypes.CDLL("libcuda.so.1").cuTexRefCreate())
    """
    result = dry_python(machine, job)
    assert result.stdout == "15 801\n"  # each library's status for "not supported"
    assert "the job called cublasFromTheFuture, which a dry run does not have" in result.stderr
    assert machine.process()["dry"]["unmodelled"] == ["cuTexRefCreate", "cublasFromTheFuture"]


# Each has its number of integer arguments, and the size of each output by its position.
OUTPUTS = {
    "cublasLtMatmulDescCreate": (3, {0: 8}),
    "cublasGetMathMode": (2, {1: 4}),
    "cublasSdot_v2": (7, {6: 4}),
    "cusolverDnSgetrf_bufferSize": (6, {5: 4}),
    "cufftXtMakePlanMany": (14, {12: 8}),
    "cudnnGetBatchNormalizationBackwardExWorkspaceSize": (11, {10: 8}),
    "cusparseSpMM_bufferSize": (11, {10: 8}),
    "ncclCommGetAsyncError": (2, {1: 4}),
}


def test_a_stub_writes_all_of_each_output_and_nothing_more(machine):
    job = f"""
        import ctypes, json
        written = {{}}
        for name, (count, outputs) in {OUTPUTS!r}.items():
            buffers = {{place: ctypes.create_string_buffer(b"?" * 16) for place in outputs}}
            arguments = [buffers.get(place, ctypes.c_void_p()) for place in range(count)]
            assert getattr(ctypes.CDLL(None), name)(*arguments) == 0
            written[name] = [16 - one.raw.count(b"?") for one in buffers.values()]
        print(json.dumps(written))
    """
    expected = {name: list(outputs.values()) for name, (_, outputs) in OUTPUTS.items()}
    assert json.loads(dry_python(machine, job).stdout) == expected


def test_a_raised_stack_limit_takes_a_stack_for_each_thread_of_the_card(machine):
    job = """
        import ctypes
        runtime = ctypes.CDLL(None)
        runtime.cudaDeviceSetLimit(0, ctypes.c_size_t(16384))
    """
    dry_python(machine, job)
    assert machine.device()["overhead"] == 518 * MIB + 15 * 1024 * 132 * 2048


def test_no_gate_passes_a_dry_run_that_failed(machine):
    dry(machine, *shell(), script=lines("context 0", "alloc a 1M", "exit 1"))
    assert "The job failed" in machine.text()
    assert machine.vramtap("check", "run", "--max-allocated", "1GiB").status == 3


@pytest.mark.parametrize("folder", [".", "out"])
def test_the_user_s_files_in_the_run_folder_are_protected_too(machine, folder):
    out = machine.folder / folder
    out.mkdir(exist_ok=True)
    for name in ("model.pt", "data"):
        (out / name).write_text("mine")
    job = f'cd {folder}; echo bad > model.pt; echo bad > new.pt; rm data; ls; exec "$@"'
    command = ["run", "--dry", "-o", folder, "sh", "-c", job, "sh", *shell()]
    assert machine.vramtap(*command, script=lines("context 0", "alloc a 1M")).status == 0
    mine = [path for path in out.iterdir() if path.suffix != ".vtrace" and path.name[0] != "."]
    assert {path.name: path.read_text() for path in mine} == {"model.pt": "mine", "data": "mine"}
    assert machine.device(run=out)["allocated"]["peak"] == MIB
