"""Programs whose memory one retainer keeps. Both a real GPU and a dry run must give these."""

from typing import NamedTuple


class Expected(NamedTuple):
    status: int
    kind: str  # of the first finding
    kept_by: str  # how its path starts
    remedy: str  # a part of it


REPORTED = {
    "view_keeps_output": Expected(1, "oom.growth", "embeddings[*]", ".clone()"),
    "retry_in_handler": Expected(1, "oom.retained", "the exception being handled", "except block"),
    "autocast_weight_cache": Expected(1, "oom.retained", "autocast's cache", "cache_enabled=False"),
    "create_graph_cycle": Expected(0, "growth", "a cycle through .grad", "torch.autograd.grad()"),
    "accelerate_folds": Expected(
        1,
        "oom.growth",
        "accelerator._optimizers[*]",
        "Clear accelerator._optimizers and accelerator._models",
    ),
}


def check_first_finding(process, expected):
    finding = process["findings"][0]
    assert finding["kind"] == expected.kind
    assert finding["kept_by"].startswith(expected.kept_by)
    assert expected.kept_by in finding["message"]
    assert expected.remedy in finding["remedy"]


def share_seen(device):
    """Of the pools' bytes, less workspaces: those whose retainer a census saw."""
    pooled = [site for site in device["sites"] if site["pool"] and site["category"] != "workspace"]
    seen = sum(one["bytes"] - one["inferred"] for one in device["retainers"])
    return seen / sum(site["bytes"] for site in pooled)
