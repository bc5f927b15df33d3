"""Tell when a kernel, a launcher or a program is no longer the one that the notebook shows.

Running a cell again makes new kernels, but a launcher that was made earlier may hold an old one.
It would go on passing its checks, and being timed, under the name of the code on the page. So an
old kernel refuses to run.
"""

import dataclasses
import dis
import functools
import itertools
import re
import sys
import traceback
import weakref
from collections.abc import Callable, Hashable, Iterable
from types import CodeType, FunctionType
from typing import Any, NamedTuple, Self

from ..compiler.lexer import lex
from ..errors import CompileError, LaunchError
from ..results.versions import note

_RUN_AGAIN = (
    "Run again each cell that puts it in a launcher, or that puts that launcher in a list or a "
    "dict."
)


class OutOfDate(LaunchError):
    """Code was used although its cell has since been changed."""


class NotCompiled(OutOfDate, CompileError):
    """Code was used although its cell has since failed to compile."""


def _not_compiled(name: str) -> NotCompiled:
    return NotCompiled(
        f"The cell that defines `{name}` did not compile when it was last run, so the only "
        f"`{name}` is one from before. Mend that cell, and run it again."
    )


def _replaced(name: str, cure: str) -> OutOfDate:
    return OutOfDate(f"This is an old `{name}`: its cell has been changed since. {cure}")


def _renamed(name: str) -> OutOfDate:
    return _replaced(name, f"The cell no longer has a `{name}`: has it a new name?")


def _called(source: str) -> set[str]:
    """The words of some C++ that stand before a bracket, as the name of a kernel does."""
    pairs = itertools.pairwise(token.text for token in lex(source))
    return {word for word, following in pairs if following == "("}


class _Entry(NamedTuple):
    code: Hashable
    cell: str | None  # its id
    kernels: frozenset[str] | None  # the names of a program's; None for a kernel


class Page:
    """The kernels and programs that a notebook's cells now define, by name.

    Only some front ends give cells an id. Without one, a cell is known by the names in it.
    """

    def __init__(self) -> None:
        self.entries: dict[str, _Entry] = {}
        self.failures: dict[str, str | None] = {}  # the id of the cell that failed to redefine each
        self._last_program = ""

    def _defined_in(self, cell: str | None) -> list[str]:
        return [name for name, entry in self.entries.items() if cell and entry.cell == cell]

    def _pasted_over(self, source: str) -> list[str]:
        """The program that was kept last, if this source has one of its kernels."""
        entry = self.entries.get(self._last_program)
        is_alike = entry and not entry.cell and entry.kernels and entry.kernels & _called(source)
        return [self._last_program] if is_alike else []

    def _define(self, cell: str | None, entries: dict[str, _Entry]) -> None:
        for name in self._defined_in(cell):
            del self.entries[name]
        self.entries |= entries
        self.failures = {
            name: at
            for name, at in self.failures.items()
            if name not in entries and not (cell and at == cell)
        }

    def define_kernels(self, cell: str | None, names: Iterable[str], code: Hashable) -> None:
        self._define(cell, dict.fromkeys(names, _Entry(code, cell, None)))

    def define_program(self, cell: str | None, name: str | None, source: str) -> None:
        """Note a cell that holds a whole program, and keeps it under `name` or only runs it."""
        if name is None:
            for replaced in self._pasted_over(source):
                del self.entries[replaced]
            return self._define(cell, {})
        kernels = frozenset(re.findall(r"__global__\s+void\s+(\w+)", source))
        self._define(cell, {name: _Entry(tuple(t.text for t in lex(source)), cell, kernels)})
        self._last_program = name

    def note_failure(self, cell: str | None, source: str) -> None:
        """Note a cell that did not compile. It stands for what it held, and for what it names."""
        kernels = (name for name, entry in self.entries.items() if entry.kernels is None)
        named = _called(source).intersection(kernels)
        pasted_over = self._pasted_over(source) if "main" in _called(source) else []
        self.failures |= dict.fromkeys([*self._defined_in(cell), *named, *pasted_over], cell)

    def version_of(self, name: str) -> "CellVersion":
        entry = self.entries[name]
        return CellVersion(self, name, entry.code, entry.kernels is not None)


@dataclasses.dataclass(frozen=True, eq=False)
class CellVersion:
    """A kernel of a `%%cuda` cell, or the text of a `%%cuda_program` cell."""

    page: Page
    name: str
    code: Hashable
    is_program: bool

    @property
    def is_current(self) -> bool:
        entry = self.page.entries.get(self.name)
        if entry is None or self.name in self.page.failures:
            return False
        return entry.code is self.code or entry.code == self.code

    def refusal(self) -> Exception:
        name = self.name
        if name in self.page.failures:
            return _not_compiled(name)
        if self.is_program:
            return _replaced(name, f"Begin the cell with `%%cuda_program --as {name}`, and run it.")
        if name not in self.page.entries:
            return _renamed(name)
        return _replaced(
            name,
            f"{_RUN_AGAIN} To keep an earlier version for comparison, compile a copy of it: "
            f'`old = lab.compile({name}.source)["{name}"]`.',
        )


class ProgramText(str):
    """What `%%cuda_program --as NAME` keeps in NAME."""

    version: CellVersion

    @classmethod
    def of(cls, text: str, version: CellVersion) -> Self:
        kept = cls(text)
        kept.version = version
        return kept

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # a stored copy is plain text


def versions_in(text: object) -> tuple[CellVersion, ...]:
    return (text.version,) if isinstance(text, ProgramText) else ()


# Functions in Python

# The functions that a cell no longer defines, each with whether that is because the cell failed.
_retired = weakref.WeakKeyDictionary[FunctionType, bool]()


def _function_in(value: Any) -> FunctionType | None:
    """A function itself, or the one inside a `@cuda.jit` function or its Kernel."""
    value = getattr(getattr(value, "_definition", None), "dispatcher", value)
    function = getattr(value, "py_func", value)
    return function if isinstance(function, FunctionType) else None


def functions_named(source: str, namespace: dict[str, Any]) -> dict[str, FunctionType]:
    """The functions that now have the names which a cell of Python defines."""
    names = re.findall(r"^def\s+(\w+)", source, re.MULTILINE)
    return {name: found for name in names if (found := _function_in(namespace.get(name)))}


def retire(functions: Iterable[FunctionType], has_failed: bool) -> None:
    """These are no longer on the page, although Python still has them under their names."""
    _retired.update(dict.fromkeys(functions, has_failed))


def _instructions(code: CodeType) -> Hashable:
    constants = (_instructions(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts)
    return code.co_code, code.co_names, *constants


@functools.lru_cache(maxsize=256)
def _globals_read(code: CodeType) -> tuple[str, ...]:
    return tuple(i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")


def _settings(function: FunctionType) -> list[int]:
    """The whole numbers, such as a block's size, that it takes from its notebook."""
    values = map(function.__globals__.get, _globals_read(function.__code__))
    return [value for value in values if type(value) is int]


def _meaning(function: FunctionType) -> Hashable:
    """What a function does, whatever its comments and spacing."""
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    plain = (value for value in defaults if isinstance(value, int | float | str | tuple))
    return _instructions(function.__code__), *map(repr, plain), *_settings(function)


class FunctionVersion:
    """A function that a cell defined. It is old once a cell gives its name other code.

    Functions that one `def` makes in a loop are variants, and none replaces another.
    """

    def __init__(
        self, function: FunctionType, meaning: Callable[[FunctionType], Hashable], cure: str
    ) -> None:
        self.name, self._function, self._cure = function.__name__, function, cure
        self._meaning, self._own, self._compared = meaning, meaning(function), (function, True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionVersion) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> Hashable:
        return self._function, self._own

    def _latest(self) -> FunctionType:
        return _function_in(self._function.__globals__.get(self.name)) or self._function

    @property
    def is_current(self) -> bool:
        if (latest := self._latest()) in _retired:
            return False
        if latest.__code__ is self._function.__code__:
            latest = self._function
        # A kernel asks at every launch, and its constants were read once and for all.
        if self._meaning is _meaning or latest is not self._compared[0]:
            is_own = latest is self._function and self._meaning is not _meaning
            self._compared = latest, is_own or self._meaning(latest) == self._own
        return self._compared[1]

    def refusal(self) -> Exception:
        if (has_failed := _retired.get(self._latest())) is None:
            return _replaced(self.name, self._cure)
        return _not_compiled(self.name) if has_failed else _renamed(self.name)


def _functions_behind(launcher: Any, found: dict[FunctionType, None]) -> None:
    """Add a launcher's function, those that it wraps, and those that they call by name."""
    if isinstance(launcher, functools.partial):
        return _functions_behind(launcher.func, found)
    if dataclasses.is_dataclass(launcher):  # as `on_cpu` and `with_copies` make
        for inner in filter(callable, vars(launcher).values()):
            _functions_behind(inner, found)
    function = _function_in(launcher)
    if function and function not in found and "get_ipython" in function.__globals__:
        found[function] = None
        for name in function.__code__.co_names:
            if isinstance(callee := function.__globals__.get(name), FunctionType):
                _functions_behind(callee, found)


def launcher_versions(launcher: Any) -> tuple[FunctionVersion, ...]:
    _functions_behind(launcher, found := dict[FunctionType, None]())
    return function_versions(found)


def note_callers() -> None:
    """Note the notebook's functions that are now running, as the launchers of a launch."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        function = frame.f_globals.get(frame.f_code.co_name)
        if isinstance(function, FunctionType) and function.__code__ is frame.f_code:
            for version in function_versions([function]):
                note(version)


def function_versions(
    functions: Iterable[Any],
    meaning: Callable[[FunctionType], Hashable] = _meaning,
    cure: str = _RUN_AGAIN,
) -> tuple[FunctionVersion, ...]:
    """The versions of those of these functions that a notebook's cells define."""
    return tuple(
        FunctionVersion(function, meaning, cure)
        for function in filter(None, map(_function_in, functions))
        if "get_ipython" in function.__globals__ and function.__qualname__ in function.__globals__
    )
