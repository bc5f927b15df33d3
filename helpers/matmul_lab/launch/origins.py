"""Tell when a kernel is no longer the one that the notebook shows.

Running a cell again makes new kernels, but a launcher that was made earlier may hold an old one.
It would go on passing its checks, and being timed, under the name of the code on the page.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from ..compiler.lexer import lex
from ..display.notebook import warn
from ..errors import CompileError, LaunchError

# Called with a kernel's name before each use. It warns or raises if the kernel is out of date.
Guard = Callable[[str], None]


class NotCompiled(CompileError, LaunchError):
    """A kernel was used although its cell has since failed to compile."""


def _warn_replaced(name: str, cure: str) -> None:
    warn(
        f"This is an old `{name}`: its cell has been run again since, but this code still "
        f"holds the kernel from before. What follows is about the old one. {cure}"
    )


class CudaCells:
    """What the `%%cuda` cells of one notebook define. Only some front ends give cells an id."""

    def __init__(self) -> None:
        self._versions: dict[str, Hashable] = {}  # of each kernel, as the page now shows it
        self._homes: dict[str, str | None] = {}  # the id of each kernel's cell
        self._failed: dict[str, str | None] = {}  # that of the cell that failed to redefine it

    def _defined_in(self, cell: str | None) -> list[str]:
        return [name for name, home in self._homes.items() if cell and home == cell]

    def compiled(self, cell: str | None, names: Iterable[str], version: Hashable) -> Guard:
        """Note a cell's new kernels, and return their guard."""
        for name in self._defined_in(cell):
            del self._versions[name], self._homes[name]
        self._failed = {name: at for name, at in self._failed.items() if not cell or at != cell}
        for name in names:
            self._versions[name], self._homes[name] = version, cell
            self._failed.pop(name, None)
        return lambda name: self._vouch(name, version)

    def failed(self, cell: str | None, source: str = "") -> None:
        """Note that a cell did not compile. Its kernels are those that it had, or that it names."""
        pairs = itertools.pairwise(token.text for token in lex(source))
        named = {word for word, following in pairs if following == "("}
        for name in {*self._defined_in(cell), *named.intersection(self._versions)}:
            self._failed[name] = cell

    def _vouch(self, name: str, version: Hashable) -> None:
        if name in self._failed:
            raise NotCompiled(
                f"The cell that defines `{name}` did not compile when it was last run, so the only "
                f"`{name}` is one from before. Mend that cell, and run it again."
            )
        if name not in self._versions:
            _warn_replaced(name, f"The cell no longer has a `{name}`: has it a new name?")
        elif self._versions[name] != version:
            _warn_replaced(
                name,
                "For the new one, run again each cell that puts it in a launcher, or that puts "
                "that launcher in a list or a dict.",
            )


def numba_guard(function: Any, function_of: Callable[[Any], Any]) -> Guard | None:
    """The guard of a function that a cell defined. `function_of` finds the one in a kernel."""
    namespace, name = function.__globals__, function.__qualname__
    if "get_ipython" not in namespace or name not in namespace:
        return None

    def vouch(_: str) -> None:
        latest = function_of(namespace.get(name))
        if latest and latest is not function and latest.__code__ != function.__code__:
            _warn_replaced(name, "For the new one, run `lab.from_numba` and its launcher again.")

    return vouch
