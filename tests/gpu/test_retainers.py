"""Retainers, modules and the categories that follow from them."""

import importlib.util

import pytest
from gpu_jobs import MIB, python, run
from retainer_table import REPORTED, check_first_finding, share_seen


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"no {package}")


@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_problem_is_told_with_its_retainer(folder, name):
    expected = REPORTED[name]
    job = run(python(f"reported/{name}.py"), folder, status=expected.status)
    check_first_finding(job.process(), expected)
    assert share_seen(job.device("--at", "oom" if expected.status else "exit")) >= 0.95


def test_a_threaded_servers_leak_is_its_kept_requests(folder):
    job = run(python("reported/slow_leak_server.py"), folder)
    finding = job.process()["findings"][0]
    assert finding["kind"] == "growth"
    assert finding["kept_by"].startswith("Metrics.slow_requests[*]")
    categories = job.device()["categories"]
    assert categories["kv_cache"] > categories["activations"]
    (trace,) = folder.glob("*.vtrace")
    assert trace.stat().st_size <= 6 * job.device()["allocations"]


@needs("peft")
def test_frozen_weights_that_were_converted_are_parameters(folder):
    device = run(python("reported/peft_kbit_upcast.py"), folder).device()
    assert device["categories"]["other"] < 0.05 * device["allocated"]["peak"]
    largest = device["sites"][0]
    assert (largest["category"], largest["dtype"]) == ("parameters", "float32")
    assert largest["called"] == "prepare_model_for_kbit_training"


@needs("cupy")
def test_cupys_arrays_have_retainers(folder):
    job = run(python("pools/kept_arrays.py", "cupy"), folder)
    assert job.process()["findings"][0]["kept_by"].startswith("main() → frames[*]")


@needs("optax")
def test_jaxs_arrays_have_retainers_and_the_categories_that_follow(folder):
    job = run(python("pools/kept_arrays.py", "jax"), folder, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert job.process()["findings"][0]["kept_by"] == "main() → frames[*]"
    categories = job.device("--at", "mark:end")["categories"]
    assert (categories["parameters"], categories["optimizer"] // MIB) == (32 * MIB, 64)
