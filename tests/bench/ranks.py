"""report, diff and fit on a run of many ranks: ranks.py [COUNT]. Needs no GPU."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import BUILD, VRAMTAP, cost

FIXTURES = Path(__file__).parents[1] / "fixtures/format-2"


def make_run(fixture, count, folder):
    (trace,) = (FIXTURES / fixture).glob("*.vtrace")
    subprocess.run([BUILD / "e2e/many_ranks", trace, str(count), folder], check=True)
    return folder


def between_need_and_footprint(run):
    """A card that the run fits, though the bounds of few ranks show it."""
    command = [VRAMTAP, "fit", run, "--json", "--rank", "0"]
    (row,) = json.loads(subprocess.check_output(command))["devices"]
    return str(row["required"]["bytes"] + (64 << 20))  # ranks differ by less


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1024
    with tempfile.TemporaryDirectory() as name:
        sharded = make_run("llama-fsdp2-after_backward", count, Path(name, "sharded"))
        other = make_run("llama-autocast-after_backward", count, Path(name, "other"))
        cached = make_run("ragged_lengths-healthy", count, Path(name, "cached"))
        commands = {
            "report": ["report", sharded],
            "diff": ["diff", other, sharded],
            "fit": ["fit", sharded, "--gpu", "80GB"],
            "fit, replaying all": ["fit", cached, "--free", between_need_and_footprint(cached)],
            "report --json": ["report", sharded, "--json"],
            "diff --json": ["diff", other, sharded, "--json"],
        }
        for label, arguments in commands.items():
            print(f"{label}, {count} ranks: {cost(*arguments)}", flush=True)


if __name__ == "__main__":
    main()
