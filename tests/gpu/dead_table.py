"""What findings that rest on uses must say. Both a real GPU and its kept traces must give these."""

from typing import NamedTuple


class Expected(NamedTuple):
    kind: str
    remedy: str  # a part of it


# Programs in programs/reported, whose finding predicts the peak of their fixed twin.
PREDICTED = {
    "late_zero_grad": Expected("dead_memory", "zero_grad() right after optimizer.step()"),
    "embedding_kv_cache": Expected("dead_memory", "use_cache=False"),
    "jax_no_donation": Expected("no_donation", "donate_argnums"),
    "kernel_stack_limit": Expected("overhead", "default of 1 KiB"),
    "pairwise_distances": Expected("scratch", "8 chunks"),
    "reference_model": Expected("second_copy", "compute its outputs beforehand"),
    "gradient_buckets": Expected("second_copy", "gradient_as_bucket_view=True"),
}


def check_prediction(faulty, fixed, expected):
    """Both are processes of a report."""
    (finding,) = faulty["findings"]
    assert finding["kind"] == expected.kind
    assert expected.remedy in finding["remedy"]
    assert fixed["findings"] == []
    (before,), (after,) = faulty["devices"], fixed["devices"]
    if expected.kind == "overhead":
        predicted, real = before["footprint"]["peak"] - finding["bytes"], after["footprint"]["peak"]
    else:
        predicted, real = finding["predicted_peak"], after["allocated"]["peak"]
    assert abs(predicted - real) <= max(real / 10, 150 << 20)


# The cases of programs/ooms/unused.py: the MiB that are dead at the OOM, and a part of the remedy.
UNUSED_AT_OOM = {
    "old_gradients": (512, "zero_grad() right after"),
    "old_graph": (1024, "retain_graph=True"),
    "old_trial": (768, "keep it on the CPU"),
    "first_momentum": (0, ""),
}


def check_unused_at_oom(process, case):
    mib, remedy = UNUSED_AT_OOM[case]
    assert process["findings"][0]["outcome"] == "fatal"
    found = [one for one in process["findings"] if one["kind"] == "dead_memory"]
    assert abs(sum(one["bytes"] >> 20 for one in found) - mib) <= mib / 8
    assert all(remedy in one["remedy"] for one in found)
