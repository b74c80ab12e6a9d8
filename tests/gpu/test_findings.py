"""Programs with one known mistake each, and healthy ones that must raise no alarm."""

import importlib.util

import pytest
from fault_table import FAULTS, HEALTHY
from gpu_jobs import MIB, line_of, place, python, run

PACKAGES = {"jax_preallocation": "jax"}


def run_form(name, form, folder):
    if name in PACKAGES and not importlib.util.find_spec(PACKAGES[name]):
        pytest.skip(f"{PACKAGES[name]} is not installed")
    return run(python(f"faults/{name}.py", form), folder)


def findings_of(job):
    return [finding for process in job.processes() for finding in process["findings"]]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_on_its_line(folder, name):
    job = run_form(name, "faulty", folder)
    file, line = line_of(f"faults/{name}.py", "guilty")
    expected = [finding for finding in findings_of(job) if finding["kind"] == FAULTS[name]]
    assert expected, job.text()
    for finding in expected:
        assert finding["user_frame"], job.text()
        assert place(finding["user_frame"]) == (file, line), job.text()
        assert finding["message"] and finding["remedy"]
    assert f"{name}.py:{line}" in job.text()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_has_no_finding(folder, name):
    job = run_form(name, "healthy", folder)
    assert any(process["devices"] for process in job.processes())
    assert [(finding["kind"], finding["message"]) for finding in findings_of(job)] == []


def test_idle_contexts_are_found_in_the_workers_and_not_in_the_trainer(folder):
    trainer, *children = run_form("loader_workers", "faulty", folder).processes()
    assert trainer["findings"] == []
    kinds = [finding["kind"] for child in children for finding in child["findings"]]
    assert kinds == ["idle_context"] * 4


def test_the_graphs_that_share_a_private_pool_are_counted(folder):
    (finding,) = findings_of(run_form("graph_per_shape", "faulty", folder))
    assert "captured 16 CUDA graphs" in finding["remedy"]


def test_training_steps_are_counted_by_their_backward(folder):
    steps = run_form("summed_loss", "healthy", folder).device()["steps"]
    assert (steps["kind"], steps["count"]) == ("backward", 20)
    assert abs(steps["growth_per_step"]) < MIB


def test_inference_steps_are_counted_by_their_repetition(folder):
    steps = run_form("kept_predictions", "faulty", folder).device()["steps"]
    assert (steps["kind"], steps["count"]) == ("loop", 16)
    assert steps["growth_per_step"] == pytest.approx(1024 * 6144 * 4, rel=0.05)
