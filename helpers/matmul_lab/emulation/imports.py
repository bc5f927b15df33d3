"""Post-import hooks, so that a library which the user never imports is never loaded."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[Any], None]


class _Loader:
    """Another loader, which calls the hooks once a module's own code has run."""

    def __init__(self, loader: Any, name: str) -> None:
        self._loader, self._name = loader, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        for hook in _FINDER.hooks.pop(self._name, ()):
            hook(module)


class _Finder:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Hook]] = {}
        self._is_asking = False  # the other finders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.hooks or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, name)
        return spec or None


_FINDER = _Finder()


def when_imported(name: str, hook: Hook) -> None:
    """Call `hook` with a module: now if it has been imported, and otherwise as soon as it is."""
    if module := sys.modules.get(name):
        return hook(module)
    _FINDER.hooks.setdefault(name, []).append(hook)
    sys.meta_path[:] = [_FINDER, *(finder for finder in sys.meta_path if finder is not _FINDER)]
