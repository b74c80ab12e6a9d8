"""Every PyTorch program of this tier, in each form, for comparing dry runs with real ones."""

from dataclasses import dataclass, field

from fault_table import FAULTS, HEALTHY
from gpu_jobs import BACKENDS, PROGRAMS


@dataclass
class Job:
    words: str  # after `python`; @ stands for the folder of programs
    variables: dict[str, str] = field(default_factory=dict)
    note: str = ""
    alone: bool = False  # it sizes itself by the card's free memory, or takes much of it

    @property
    def title(self):
        first = self.words.index("@")
        return f"{self.words[first + 1 :].replace('.py', '')} {self.note}".strip()

    @property
    def arguments(self):
        return [word.replace("@", f"{PROGRAMS}/") for word in self.words.split()]


def training():
    for model in ("resnext", "gpt2"):
        for mode in ("compile", "plain", "graphs", "streams", "workers", "profiler"):
            yield Job(f"@train.py {model} {mode}")
        for backend in ("expandable", "async"):
            variables = {"PYTORCH_CUDA_ALLOC_CONF": BACKENDS[backend]}
            yield Job(f"@train.py {model} plain", variables, backend)
    for model in ("resnet", "llama"):
        for mode in ("fp32", "autocast", "checkpoint", "reentrant", "accumulation", "fsdp2"):
            yield Job(f"@categories.py {model} {mode}")
    yield Job("@categories.py llama lora")
    sizes = {"cnn": 24, "transformer": 12, "ragged": 8, "autocast": 12, "streams": 8}
    for name, size in (sizes | {"generation": 96, "attention": 1024}).items():
        yield Job(f"@workloads.py {name} {size}")


def faults():
    for name in HEALTHY:
        if name != "jax_preallocation":
            for form in ("faulty", "healthy") if name in FAULTS else ("healthy",):
                yield Job(f"@faults/{name}.py {form}")


def reported():
    for path in sorted((PROGRAMS / "reported").glob("*.py")):
        if path.stem == "finetune":
            yield Job("@reported/finetune.py", alone=True)
            yield Job("@reported/finetune.py --checkpointing --chunked-loss")
            yield Job("@reported/finetune.py --lora --batch 1 --accumulate 4")
        else:
            yield Job(f"@reported/{path.name}")
            yield Job(f"@reported/{path.name} fixed")


def others():
    for name in ("backward", "edited", "forward_line", "killed", "nccl", "one_tensor", "sharing"):
        yield Job(f"@{name}.py")
    yield Job("-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 @ranks.py")
    for path in sorted((PROGRAMS / "ooms").glob("*.py")):
        if path.stem not in ("hold", "two_pools"):  # a helper, and a program that needs CuPy
            yield Job(f"@ooms/{path.name}", alone=True)


JOBS = [*training(), *reported(), *faults(), *others()]
