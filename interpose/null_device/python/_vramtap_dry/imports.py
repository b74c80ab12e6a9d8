"""Runs our code when the job imports a module."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_before: dict[str, Callable[[str], None]] = {}
_after: dict[str, list[Callable[[Any], None]]] = {}


class _Loader:
    """Stands in for a module's own loader, until the module is run."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._own
        if name in _before:
            _before[name](name)
        self._own.exec_module(module)
        for action in _after.pop(name, []):
            action(module)


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (name not in _before and name not in _after) or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.remove(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


def before_import(name: str, action: Callable[[str], None]) -> None:
    _before[name] = action


def after_import(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:  # as a .pth file may have done
        action(sys.modules[name])
    else:
        _after.setdefault(name, []).append(action)


sys.meta_path.insert(0, _Finder())
