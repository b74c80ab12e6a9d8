"""Real PyTorch jobs, judged by PyTorch's own counters and by NVML."""

import signal

import pytest
from gpu_jobs import BACKENDS, GIB, MIB, levels, line_of, place, pool, python, run

every_backend = pytest.mark.parametrize("backend", BACKENDS)
every_model = pytest.mark.parametrize("model", ["resnext", "gpt2"])


@every_backend
@every_model
@pytest.mark.parametrize("mode", ["compile", "plain", "graphs", "streams", "workers"])
def test_peaks_equal_pytorchs_to_the_byte(folder, mode, model, backend):
    job = run(python("train.py", model, mode), folder, PYTORCH_CUDA_ALLOC_CONF=BACKENDS[backend])
    check_peaks(job)


def check_peaks(job):
    device = job.device()
    pytorch = pool(device, "pytorch")
    assert pytorch["allocated"]["peak"] == job.printed["allocated"]
    assert pytorch["reserved"]["peak"] == job.printed["reserved"]
    assert sum(site["bytes"] for site in device["sites"]) == device["allocated"]["peak"]


@every_backend
@every_model
def test_the_profiler_still_gets_its_events(folder, model, backend):
    command = python("train.py", model, "profiler")
    job = run(command, folder, PYTORCH_CUDA_ALLOC_CONF=BACKENDS[backend])
    plain = run(command, folder, traced=False, PYTORCH_CUDA_ALLOC_CONF=BACKENDS[backend])
    check_peaks(job)
    assert job.printed["memory_events"] == plain.printed["memory_events"]
    assert job.printed["memory_events"] > 0 or backend == "async"  # which never reports any
    assert job.printed["kernel_events"] > 0


@every_model
def test_losses_are_bit_identical_with_and_without_the_library(folder, model):
    command = python("train.py", model, "deterministic")
    traced = run(command, folder, CUBLAS_WORKSPACE_CONFIG=":4096:8")
    plain = run(command, folder, traced=False, CUBLAS_WORKSPACE_CONFIG=":4096:8")
    assert len(set(traced.printed["losses"])) == 4
    assert traced.printed == plain.printed


@every_backend
def test_one_tensor_peaks_at_its_size_on_its_line(folder, backend):
    job = run(python("one_tensor.py"), folder, PYTORCH_CUDA_ALLOC_CONF=BACKENDS[backend])
    device = job.device()
    file, line = line_of("one_tensor.py", "tensor")
    assert levels(device["allocated"]) == (2 * GIB, 0)
    assert [place(site["user_frame"]) for site in device["sites"]] == [(file, line)]
    assert "allocated  2.00 GiB" in job.stderr
    assert f"one_tensor.py:{line}" in job.stderr


def test_backward_shows_its_node_and_who_called_it(folder):
    sites = run(python("backward.py"), folder).device()["sites"]
    large = {site["node"]: site for site in sites if site["bytes"] == 256 * MIB}
    assert place(large[None]["user_frame"]) == line_of("backward.py", "weight")
    in_python = [place(one) for one in large["MmBackward0"]["frames"] if one["kind"] == "python"]
    assert in_python[-2:] == [line_of("backward.py", "backward"), line_of("backward.py", "learn")]


def test_footprint_is_nvmls_and_nccls_buffers_have_its_name(folder):
    job = run(python("nccl.py"), folder)
    device = job.device()
    if job.printed["peak"] is None:
        pytest.skip("NVML does not show this process's pid")
    assert device["footprint"]["peak"] == pytest.approx(job.printed["peak"], rel=0.01)
    assert device["footprint"]["current"] == pytest.approx(job.printed["current"], rel=0.01)
    outside_the_pool = [site for site in device["sites"] if site["pool"] is None]
    in_nccl = sum(site["bytes"] for site in outside_the_pool if site["library"] == "NCCL")
    assert in_nccl > 100 * MIB
    assert "NCCL" in job.stderr


def test_a_killed_job_keeps_its_peak_and_stacks(folder):
    job = run(python("killed.py"), folder, status=-signal.SIGKILL)
    device = job.device()
    assert device["allocated"]["peak"] == job.printed["allocated"] == 3 * GIB + 256 * MIB
    assert [(site["bytes"], place(site["user_frame"])) for site in device["sites"]] == [
        (3 * GIB, line_of("killed.py", "spike")),
        (256 * MIB, line_of("killed.py", "kept")),
    ]


def test_shared_memory_counts_for_its_owner_only(folder):
    parent, child = run(python("sharing.py"), folder).processes()
    assert child["parent"] == parent["pid"]
    assert parent["devices"][0]["allocated"]["peak"] == 64 * MIB
    assert child["devices"][0]["imported"]["peak"] == 64 * MIB
    assert child["devices"][0]["allocated"]["peak"] < MIB
