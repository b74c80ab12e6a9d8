"""Dead memory, scratch, second copies and overhead, against what each program really does."""

import importlib.util

import pytest
from dead_table import PREDICTED, UNUSED_AT_OOM, check_prediction, check_unused_at_oom
from gpu_jobs import MIB, line_of, place, python, run


@pytest.mark.parametrize("name", PREDICTED)
def test_a_finding_predicts_the_peak_of_the_fixed_twin(folder, name):
    if name.startswith("jax") and not importlib.util.find_spec("optax"):
        pytest.skip("optax is not installed")
    faulty = run(python(f"reported/{name}.py"), folder / "faulty")
    fixed = run(python(f"reported/{name}.py", "fixed"), folder / "fixed")
    check_prediction(faulty.process(), fixed.process(), PREDICTED[name])


@pytest.mark.parametrize("case", UNUSED_AT_OOM)
def test_an_oom_names_what_the_job_had_done_with(folder, case):
    check_unused_at_oom(run(python("ooms/unused.py", case), folder, status=1).process(), case)


@pytest.mark.whole_card
@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="cupy is not installed")
def test_each_jump_of_overhead_has_its_call(folder):
    job = run(python("overhead.py"), folder)
    owners = job.device()["overhead_owners"]
    for cause, rise in job.printed["rises"].items():
        largest = next(owner for owner in owners if owner["cause"] == cause)
        assert place(largest["user_frame"]) == line_of("overhead.py", cause)
        assert largest["bytes"] == pytest.approx(rise, rel=0.1, abs=8 * MIB)
    assert job.printed["left_of_stacks"] < 8 * MIB, "the remedy does not give the memory back"
