"""A dry run leaves the user's files as they were. tests/e2e/test_dry_guard.py has the details."""

from dry_runs import PROGRAMS

FILES = (
    "model.pt",
    "model.safetensors",
    "out/model.safetensors",
    "out/checkpoint-1/model.safetensors",
    "out/checkpoint-4/model.safetensors",
)


def contents_of(folder):
    paths = (path for path in folder.rglob("*") if not path.is_relative_to(folder / "run"))
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def test_checkpoints_survive_torch_save_safetensors_and_trainer(dry, tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"a week of training in {name}")
    before = contents_of(tmp_path)
    # An upload that was tried would then fail the job.
    run = dry(PROGRAMS / "saving.py", HF_HUB_OFFLINE="1")
    assert contents_of(tmp_path) == before
    assert run.printed["steps"] == 4
    assert "checkpoint-4" in run.printed["out"] and "checkpoint-1" not in run.printed["out"]
    assert "were discarded" in run.stderr
    assert "nothing is sent to the Hugging Face Hub" in run.stderr
