"""A CUDA C++ program, judged by what it asked for and by the driver's own counters."""

import shutil
import subprocess

import pytest
from gpu_jobs import MIB, PROGRAMS, levels, line_of, place, pool, run

pytestmark = [
    pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on the PATH"),
    pytest.mark.xdist_group("nvcc"),  # one worker compiles, once
]

BUILDS = {
    "static": ["-cudart", "static"],
    "shared": ["-cudart", "shared"],
    "per-thread": ["-cudart", "static", "--default-stream", "per-thread", "-O2"],
}


@pytest.fixture(scope="session", params=BUILDS)
def program(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("nvcc") / request.param
    command = ["nvcc", "-g", *BUILDS[request.param], PROGRAMS / "kinds.cu", "-lcuda", "-o", path]
    subprocess.run(command, check=True)
    return path


def test_plain_memory_is_exact_and_has_its_source_lines(program, folder):
    job = run([program, "plain"], folder)
    device = job.device()
    sizes = {"scratch": 1000 * MIB, "weights": 300 * MIB + 1, "rows": job.printed["pitch"] * 3000}
    assert levels(device["allocated"]) == (sum(sizes.values()), sizes["weights"])
    assert levels(device["reserved"]) == levels(device["allocated"])
    assert (device["allocations"], device["frees"]) == (3, 2)
    assert [(site["bytes"], place(site["user_frame"])) for site in device["sites"]] == [
        (size, line_of("kinds.cu", name)) for name, size in sizes.items()
    ]


def test_failed_calls_keep_their_codes_and_change_no_figure(program, folder):
    job = run([program, "failures"], folder)
    assert job.printed == run([program, "failures"], folder, traced=False).printed
    assert 0 not in job.printed.values()
    assert levels(job.device()["allocated"]) == (64 * MIB, 64 * MIB)
    (failure,) = job.process()["failures"]
    assert (failure["bytes"], place(failure["user_frame"])) == (2**42, line_of("kinds.cu", "huge"))


def test_managed_and_pinned_memory_stay_out_of_the_totals(program, folder):
    device = run([program, "host"], folder).device()
    assert levels(device["managed"]) == (16 * MIB, 0)
    assert levels(device["pinned"]) == (12 * MIB, 8 * MIB)
    assert levels(device["reserved"]) == (0, 0)


def test_arrays_count_as_their_texels(program, folder):
    mipmap = 16 * (256**2 + 128**2 + 64**2)
    device = run([program, "arrays"], folder).device()
    assert levels(device["allocated"]) == (8 * MIB + mipmap, mipmap)


def test_a_cuda_pool_reserves_what_the_driver_says(program, folder):
    job = run([program, "stream_ordered"], folder)
    device = job.device()
    assert levels(device["allocated"]) == (103 * MIB, 3 * MIB)
    assert levels(device["reserved"]) == (job.printed["peak"], job.printed["current"])
    assert [site["streams"] for site in device["sites"]] == [[job.printed["stream"]]] * 2


def test_default_streams_differ_between_threads_only_if_they_are_per_thread(program, folder):
    sites = run([program, "default_streams"], folder).device()["sites"]
    streams = {stream for site in sites for stream in site["streams"]}
    assert len(streams) == (2 if program.name == "per-thread" else 1)


def test_graph_memory_is_what_the_driver_says(program, folder):
    job = run([program, "graph"], folder)
    graphs = pool(job.device(), "cuda_graph")
    assert job.printed["used"] >= 200 * MIB
    assert levels(graphs["allocated"]) == (job.printed["used"], 0)
    assert levels(graphs["reserved"]) == (job.printed["reserved"], 0)


def test_virtual_memory_lives_while_it_is_mapped_or_retained(program, folder):
    device = run([program, "virtual_memory"], folder).device()
    assert levels(device["allocated"]) == (96 * MIB, 32 * MIB)


def test_a_device_reset_frees_everything(program, folder):
    device = run([program, "reset"], folder).device()
    assert levels(device["allocated"]) == (500 * MIB, 20 * MIB)
