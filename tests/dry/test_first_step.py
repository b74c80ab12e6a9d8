"""The verdict on a job that dies in its first step."""

from dry_runs import PROGRAMS


def test_an_evaluation_before_the_first_step_is_no_part_of_it(dry):
    job = PROGRAMS / "evaluates_first.py"
    true = dry(job, name="roomy").device()["required"]["bytes"]
    died = dry(job, options=["--gpu", "4GiB"], status=1).process()
    (device,) = died["devices"]
    assert device["required"]["bound"] == "estimate"
    assert abs(device["required"]["bytes"] - true) <= true / 10
    assert device["steps"] is None, "its layers are no steps"
    assert [finding["kind"] for finding in died["findings"]] == ["oom.capacity"]
    assert "PYTORCH_CUDA_ALLOC_CONF" not in died["findings"][0]["remedy"]
