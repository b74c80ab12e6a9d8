"""A snapshot gives only the sizes that were requested. The sizes of blocks are worked out."""

import json

from dry_runs import PROGRAMS, vramtap


def test_the_peaks_of_random_snapshots_are_the_allocators_own(dry_everywhere, tmp_path):
    job = dry_everywhere(PROGRAMS / "random_snapshots.py")
    file = tmp_path / "snapshot.pickle"
    assert len(job.printed) == 5
    for name, (snapshot, peaks) in job.printed.items():
        file.write_bytes(bytes.fromhex(snapshot))
        (process,) = json.loads(vramtap("report", "--json", file).stdout)["processes"]
        (device,) = process["devices"]
        assert [device["allocated"]["peak"], device["reserved"]["peak"]] == peaks, name
        assert device["allocated_bound"] == "exact", name
