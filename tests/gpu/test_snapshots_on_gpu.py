"""One job, traced and recorded by PyTorch at once."""

import pytest
from gpu_jobs import Job, bytes_by_line, line_of, pool, python, run


@pytest.mark.parametrize(
    ("settings", "how"),
    [
        ("backend:native", ["native"]),
        ("backend:native", ["streams", "graph"]),
        ("backend:native", ["leak"]),
        ("expandable_segments:True", ["streams"]),
        ("max_split_size_mb:32,roundup_power2_divisions:4", []),
    ],
)
def test_a_snapshot_has_the_peaks_and_lines_of_the_trace(folder, tmp_path, settings, how):
    file = tmp_path / "snapshot.pickle"
    job = run(python("snapshotted.py", file, *how), folder, PYTORCH_CUDA_ALLOC_CONF=settings)
    traced = job.device()
    (process,) = Job(file, "", "").report()["processes"]
    (imported,) = process["devices"]
    assert process["complete"]
    for name in ("allocated", "reserved"):
        peaks = imported[name]["peak"], pool(traced, "pytorch")[name]["peak"]
        assert peaks == (job.printed[f"{name}_peak"],) * 2
    assert bytes_by_line(imported) == bytes_by_line(traced)
    assert bytes_by_line(imported)[line_of("snapshotted.py", "forward")[1]] > 0
