"""The commands in the README and the task pages print what those pages show."""

import os
import shutil
import subprocess

import pytest
import torch_environments
from dry_runs import BUILD, VRAMTAP
from manual_pages import FENCED, ROOT, broken_links, examples_in, shows

PAGES = [
    "README.md",
    "docs/out-of-memory.md",
    "docs/snapshots.md",
    "docs/memory-growth.md",
    "docs/fit.md",
    "docs/comparing-runs.md",
    "docs/ci.md",
    "docs/clusters.md",
]

# Commands that cannot run here, and the file that tests each of them.
TESTED_ELSEWHERE = {
    'pip install "$(scripts/wheel.sh)"': "scripts/packages.sh",
    "scripts/test.sh": ".ci/run",
    "pytest --vramtap": "tests/e2e/test_pytest_plugin.py",
    "srun vramtap run python train.py": "tests/launchers/test_slurm.py",
    "srun --export=ALL,LD_PRELOAD=$(vramtap lib) python train.py": "tests/launchers/test_slurm.py",
    "mpirun vramtap run python train.py": "tests/launchers/test_mpi.py",
    "mpirun -x LD_PRELOAD=$(vramtap lib) -x VRAMTAP_OUT=$PWD/run python train.py": (
        "tests/launchers/test_mpi.py"
    ),
    # These two tests have no such launcher: they cover --append, and vramtap run as pid 1.
    "mpiexec vramtap run -o run --append python train.py": "tests/e2e/test_run_command.py",
    "docker run --gpus all -v $PWD/build/stage:/vramtap -v $PWD/run:/run/out IMAGE"
    " /vramtap/bin/vramtap run -o /run/out python train.py": "tests/e2e/test_run_command.py",
}

# What the pages call train.py is the reader's own job. Here it runs on the simulated driver.
READERS_JOB = "import driver\ndriver.use_cuda()\ndriver.allocate(2**26)\n"


class Terminal:
    """Runs commands as a reader would, in a fresh folder for each page."""

    def __init__(self, root, python):
        self.root = root
        self.dry_runs = {}
        self.variables = os.environ | {
            "PATH": f"{VRAMTAP.resolve().parent}:{python.parent}:{os.environ['PATH']}",
            # PyTorch takes three times as long to import if its modules are compiled each time.
            "PYTHONDONTWRITEBYTECODE": "",
            "OMP_NUM_THREADS": "1",
        }
        (root / "gpus").mkdir()

    def new_folder(self, name):
        folder = self.root / name
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "tests").symlink_to(ROOT / "tests")
        shutil.copy(ROOT / "tests/e2e/programs/driver.py", folder)
        shutil.copy(ROOT / "tests/fixtures/snapshots/2.11-leak.pickle", folder / "snapshot.pickle")
        (folder / "train.py").write_text(READERS_JOB)
        return folder

    def shell(self, command, folder, **variables):
        return subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=400,
        )

    def run(self, command, folder):
        if not command.startswith("vramtap run --dry"):
            simulator = str(BUILD.resolve() / "sim")
            state = str(self.root / "gpus")
            return self.shell(command, folder, LD_LIBRARY_PATH=simulator, SIM_STATE=state)
        # A dry run takes seconds, so the pages that have the same one share it.
        if command not in self.dry_runs:
            origin = self.new_folder(f"dry-run-{len(self.dry_runs)}")
            self.dry_runs[command] = origin, self.shell(command, origin)
        origin, done = self.dry_runs[command]
        for run in {trace.parent for trace in origin.glob("*/*.vtrace")}:
            shutil.copytree(run, folder / run.name)
        return done


def examples_of(page):
    return examples_in((ROOT / page).read_text())


# One test for all pages, since tests on different workers could not share their dry runs.
def test_each_command_prints_what_its_page_shows(tmp_path):
    try:
        python = torch_environments.python_with(torch_environments.ALL_VERSIONS[-1])
    except torch_environments.Unavailable as reason:
        pytest.skip(str(reason))
    terminal = Terminal(tmp_path, python)
    failures = []
    for page in PAGES:
        folder = terminal.new_folder(page)
        for example in examples_of(page):
            if example.command in TESTED_ELSEWHERE:
                continue
            done = terminal.run(example.command, folder)
            # A command with no lines under it promises only its exit status.
            is_as_shown = not example.shown or shows(example.shown, done.stdout)
            if done.returncode != example.status or not is_as_shown:
                failures.append(
                    f"{page}: $ {example.command}\n"
                    f"--- the page shows status {example.status} and:\n"
                    + "\n".join(example.shown)
                    + f"\n--- it gave status {done.returncode} and:\n{done.stdout}"
                )
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def test_a_command_that_is_not_run_here_has_another_test_and_shows_no_output():
    examples = [example for page in PAGES for example in examples_of(page)]
    skipped = [example for example in examples if example.command in TESTED_ELSEWHERE]
    assert {example.command for example in skipped} == set(TESTED_ELSEWHERE)
    assert [example.command for example in skipped if example.shown] == []
    assert [name for name in TESTED_ELSEWHERE.values() if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_no_command_hides_in_a_block_that_is_not_run(page):
    markdown = (ROOT / page).read_text()
    assert {language for language, _ in FENCED.findall(markdown)} <= {"console", "python"}
    assert "\n\n    " not in FENCED.sub("", markdown), "an indented block"
    assert examples_of(page)


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        (["pid 1 · 9.5 s", "in use 5 GiB", "free 2 GiB"], True),
        (["…", "in use 5 GiB", "…"], True),
        (["…", "in use 6 GiB", "…"], False),
        (["…", "in use 5", "…"], False),
        (["…", "in use 5 GiB"], False),
        (["pid 1 · 9.5 s", "free 2 GiB"], False),
        (["…", "free 2 GiB", "…", "in use 5 GiB", "…"], False),
    ],
)
def test_only_whole_true_lines_in_their_order_pass(shown, is_true):
    assert shows(shown, "pid 4711 · 12.0 s\nin use 5 GiB\nfree 2 GiB\n") == is_true


def test_every_relative_link_and_anchor_resolves():
    patterns = ("*.md", "docs/*.md", "tests/*/README.md")
    pages = [page for pattern in patterns for page in ROOT.glob(pattern)]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)]
    assert not broken, "\n".join(broken)
