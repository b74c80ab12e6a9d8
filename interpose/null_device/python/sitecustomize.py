"""`vramtap run --dry` puts this folder first on PYTHONPATH, so each Python of a job runs this."""

import importlib.machinery
import importlib.util
import os
import sys

import _vramtap_dry

_vramtap_dry.start()


def _run_the_hidden_one() -> None:
    here = os.path.dirname(__file__)
    others = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_run_the_hidden_one()
