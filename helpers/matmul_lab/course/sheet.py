"""An exercise as it is stored: a table of a TOML file, described in docs/own-exercises.md."""

import ast
import builtins
import functools
import linecache
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..checking.budgets import Budget, between, require_budget
from ..checking.operations import Operation
from ..checking.problems import problem
from ..errors import InputError, LabError
from ..gemm.sources import source
from ..launch.kernel import Kernel, compile
from . import tables

SIZES = (1024, 2048, 4096)  # at which an answer is timed, unless its sheet has others


def _run(python: str, file: str, names: dict[str, Any]) -> dict[str, Any]:
    """What some of a sheet's Python defines, given `np`, `lab` and these names."""
    linecache.cache[file] = (len(python), None, python.splitlines(keepends=True), file)
    scope = {"__name__": "solution", **names}
    exec("import numpy as np\nimport matmul_lab as lab", scope)
    exec(builtins.compile(python, file, "exec"), scope)
    return scope


def _operation(python: str) -> Operation:
    try:
        *definitions, last = ast.parse(python).body
        scope = _run(ast.unparse(ast.Module(definitions, [])), "<operation>", {})
        found = eval(ast.unparse(getattr(last, "value", None) or ast.Constant(None)), scope)
    except LabError:
        raise
    except Exception as error:
        raise InputError(f"The sheet's `operation` raised {error!r}.") from error
    if not isinstance(found, Operation):
        raise InputError("The sheet's `operation` must end with a lab.Operation(...).")
    return found


@dataclass(frozen=True)
class Sheet:
    """One exercise: a number to find, or code to write."""

    hints: list[str] = field(default_factory=list)
    why: str = ""  # the worked solution's explanation
    number: float | None = None
    slips: dict[str, str] = field(default_factory=dict)  # likely wrong numbers, and their causes
    python: str = ""  # the solution, whose last function is the answer
    cuda: str = ""  # the solution's kernel: its source, or the name of one of the course's files
    program: str = ""  # in place of `python` and `cuda`: a whole program, given likewise
    changes: list[list[str]] = field(default_factory=list)  # from that file to the solution
    untouched: list[str] = field(default_factory=list)  # see `exercises.marks`
    cpu: bool = False
    strict: bool = False  # a program fails if it has a warning, such as a leak
    op: str = "matmul"
    operation: str = ""  # in place of `op`: Python that ends with a lab.Operation
    dtype: str = "float32"
    shapes: list[Any] | None = None
    budget: dict[str, Any] | None = None
    at_least: dict[str, float] = field(default_factory=dict)  # the budget's lower limits
    budget_shape: Any = None
    block: list[int] | None = None  # the shape of block that the exercise is about
    sizes: list[Any] | None = None  # to be timed at
    retired: bool = False  # no lesson sets it any more, but learners' old notebooks do

    @functools.cached_property
    def task(self) -> Operation:
        task = _operation(self.operation) if self.operation else problem(self.op)
        if self.operation and self.sizes:
            task.large_shape = max(task.shapes_of(self.sizes), key=math.prod)
        return task.counted_at(self.budget_shape)

    @property
    def limits(self) -> Budget:
        return between(self.at_least, self.budget or {})

    @property
    def kernel_source(self) -> str:
        """That of the solution's kernels, or of its whole program."""
        given = self.program or self.cuda
        text = source(given) if given and "\n" not in given and "{" not in given else given
        for old, new in self.changes:
            text = text.replace(old, new)
        return text[text.index("\n") + 1 :] if text.startswith("// Faulty") else text

    def worked_answer(self, name: str) -> Any:
        """The solution, in the form that the exercise's `check` takes."""
        if self.number is not None:
            return self.number
        if self.program:
            return self.kernel_source
        return self.answer_with(dict(compile(self.kernel_source)) if self.cuda else {}, name)

    def answer_with(self, kernels: dict[str, Kernel], name: str) -> Any:
        """The last function of the solution's Python, which launches these kernels."""
        scope = _run(self.python, f"<solution of {name}>", kernels)
        return next((value for value in reversed(scope.values()) if callable(value)), None)


def _sheet(table: Any) -> Sheet:
    if not isinstance(table, dict):
        raise InputError("it stands above the first [id]. Each exercise is a table under its id.")
    sheet = tables.as_record(Sheet, table)
    if sheet.number is None and not sheet.python and not sheet.program:
        raise InputError(
            "it needs its solution: a `number`, a function in `python`, or a `program`."
        )
    require_budget(sheet.limits)
    return sheet


def read(path: Path) -> dict[str, Sheet]:
    """The exercises of a file, by id."""
    found = {}
    for name, table in tables.load(path, "sheet").items():
        try:
            if name.strip().lower() in found:
                raise InputError("another exercise has this id, apart from its case.")
            found[name.strip().lower()] = _sheet(table)
        except InputError as error:
            raise InputError(f"In {path}, `{name}`: {error}") from None
    return found


@functools.cache
def sheets() -> dict[str, Sheet]:
    """The course's own exercises."""
    found: dict[str, Sheet] = {}
    for file in sorted((Path(__file__).parent / "sheets").glob("*.toml")):
        if taken := found.keys() & (more := read(file)):
            raise InputError(f"{file.name} has an id that an earlier sheet has: {min(taken)}.")
        found |= more
    return found
