"""Compares what `fit --with` predicts from a plain run with a run that has those remedies,
and the whole need of a run that died on a smaller card with that of the plain run.

    remedies.py FOLDER [--python PYTHON] [--real] [--jobs N] [MODEL…]

Runs are kept in FOLDER, and made only if they are not there. They are dry runs, unless --real is
given. PYTHON needs transformers, torchvision, peft and bitsandbytes.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
VRAMTAP = ROOT / "build/stage/bin/vramtap"
PROGRAM = ROOT / "tests/gpu/programs/remedied.py"

EVERYWHERE = ["checkpointing", "bf16", "bf16-weights", "fused-optimizer", "8bit-optimizer"]
EVERYWHERE += ["accumulate=4", "shard=4", "expandable-segments", "checkpointing,bf16"]
VISION = [*EVERYWHERE, "lora", "eager,efficient-attention", "bf16,accumulate=2,lora"]
TEXT = [*VISION, "chunked-loss", "checkpointing,chunked-loss,8bit-optimizer"]
TUNED_ON = {"llama": TEXT, "gpt2": TEXT, "bert": TEXT, "distilbert": TEXT, "vit": VISION}
TUNED_ON |= {"resnet": EVERYWHERE, "regnet": EVERYWHERE, "convnext": EVERYWHERE, "mixtral": TEXT}
TUNED_ON |= {"efficientnet": EVERYWHERE}
# No rule was changed for these. Once one is, it moves up, and a new model takes its place.
HELD_OUT = {"qwen3": TEXT, "neox": TEXT, "roberta": TEXT, "dinov2": VISION}
HELD_OUT |= {"mobilenet": EVERYWHERE, "olmoe": TEXT}
CASES = TUNED_ON | HELD_OUT
DEATHS = [f"died on a card of {percent}%" for percent in (40, 65, 85, 95)]  # of its need


def run_of(options, model, words, card=None):
    folder = options.folder / "+".join([model, *words, *([card] if card else [])])
    if not folder.exists():
        ranks = [word.partition("=")[2] for word in words if word.startswith("shard=")]
        dry = ["--dry", "--gpu", card or "1TiB", *(["--world-size", *ranks] if ranks else [])]
        real = ["--limit", card] if card else []
        command = [VRAMTAP, "run", *(real if options.real else dry), "-o", folder]
        done = subprocess.run(
            [*command, options.python, PROGRAM, model, *words],
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""},
            capture_output=True,
            text=True,
        )
        if done.returncode != 0 and not card:
            print(f"{folder.name} failed:\n{done.stderr[-1500:]}", file=sys.stderr)
    return folder


def fit(*arguments):
    command = [VRAMTAP, "fit", "--json", *arguments]
    return json.loads(subprocess.run(command, capture_output=True, text=True).stdout or "{}")


def with_remedies(options, model, case):
    """The prediction and the truth."""
    words = case.split(",")
    plain = run_of(options, model, [word for word in words if word == "eager"])
    predicted = fit(plain, "--with", case.removeprefix("eager,")).get("prediction")
    return predicted, fit(run_of(options, model, words))["devices"][0]


def after_death(options, model, case):
    truth = fit(run_of(options, model, []))["devices"][0]
    card = truth["required"]["bytes"] * int(case[-3:-1]) // 100
    died = fit(run_of(options, model, [], f"{card >> 20}MiB"))["devices"][0]
    return died["completed"] and died["completed"] | {"required": died["required"]}, truth


def errors_of(options, model, case):
    """Of allocated and of required, in percent. None if there is no prediction or no truth."""
    predicted, truth = (after_death if case in DEATHS else with_remedies)(options, model, case)
    if not predicted or truth["required"]["bound"] == "at_least":
        return None
    return (
        100 * (predicted["allocated"] / truth["allocated"] - 1),
        100 * (predicted["required"]["bytes"] / truth["required"]["bytes"] - 1),
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=list(HELD_OUT))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_intermixed_args()

    def column(model):
        return {case: errors_of(options, model, case) for case in CASES[model] + DEATHS}

    with ThreadPoolExecutor(options.jobs) as pool:
        columns = list(pool.map(column, options.models))
    for index, figure in enumerate(("allocated", "required")):
        print(f"| error in {figure}, % |", " | ".join(options.models), "|")
        print("|---|" + "--:|" * len(columns))
        for case in TEXT + DEATHS:
            cells = [f"{one[case][index]:+z.1f}" if one.get(case) else "" for one in columns]
            name = case if case in DEATHS else f"`{case.removeprefix('eager,')}`"
            print(f"| {name} |", " | ".join(cells), "|")
        print()


if __name__ == "__main__":
    main()
