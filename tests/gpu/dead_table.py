"""Programs in programs/reported whose finding predicts the peak of their fixed twin."""

from typing import NamedTuple


class Expected(NamedTuple):
    kind: str
    remedy: str  # a part of it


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
