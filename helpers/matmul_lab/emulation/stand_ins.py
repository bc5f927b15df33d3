"""Modules and objects that stand in for a library's, and refuse by name what they lack."""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from ..display.notebook import aside
from ..errors import Unsupported

say_once = functools.cache(aside)


class _NotEmulated(Unsupported, AttributeError):
    """An AttributeError too, so that `hasattr` still works."""


def refuse(name: str) -> NoReturn:
    raise _NotEmulated(f"`{name}` is not among the things that lab.emulate() provides with no GPU.")


def nothing(*_: Any, **__: Any) -> None:
    """For a call that has no work to do here, such as a wait: every launch ends at once."""


class StandIn:
    """An object with the given attributes."""

    def __init__(self, called: str, /, **attributes: Any) -> None:
        vars(self).update(attributes, _called=called)

    def __getattr__(self, name: str) -> Any:
        refuse(f"{vars(self).get('_called', type(self).__name__)}.{name}")

    def __repr__(self) -> str:
        return f"<{vars(self).get('_called', type(self).__name__)} of the simulator>"

    def __enter__(self) -> "StandIn":
        return self

    __exit__ = nothing


def module(name: str, /, fallback: Callable[[str], Any] = nothing, **names: Any) -> ModuleType:
    """Make a package importable. `fallback` gives its other names, or None for those it lacks."""

    def other(attribute: str) -> Any:
        found = None if attribute.startswith("_") else fallback(attribute)
        return refuse(f"{name}.{attribute}") if found is None else found

    made = sys.modules[name] = ModuleType(name)
    vars(made).update(names, __getattr__=other, __path__=[], __spec__=ModuleSpec(name, None))
    return made
