"""Exercises: instant feedback, hints on request, and a worked solution.

Each is a table of a file in `sheets/`, described in docs/contributing.md.
"""

import ast
import builtins
import functools
import linecache
import math
import numbers
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checking.check import check, counts_of
from ..checking.dry_runs import dry_run
from ..checking.operations import Operation
from ..checking.problems import OnCpu, on_cpu, problem
from ..compiler.fingerprints import digest
from ..display.notebook import Shown, block, panel, text_table
from ..errors import InputError
from ..ladder.sources import source
from ..launch.kernel import compile
from ..results.counts import NAMES, Counts
from ..results.timings import Reason, Timings
from ..results.verdict import Status, Verdict
from ..runtime.launch import Launch
from ..timing.benchmark import benchmark
from ..timing.contenders import spelling

_NOT_DONE = "This exercise is not done yet."


def _run(python: str, file: str, names: dict[str, Any]) -> dict[str, Any]:
    """What some of a sheet's Python defines, given `np`, `lab` and these names."""
    linecache.cache[file] = (len(python), None, python.splitlines(keepends=True), file)
    scope = {"__name__": "solution", **names}
    exec("import numpy as np\nimport matmul_lab as lab", scope)
    exec(builtins.compile(python, file, "exec"), scope)
    return scope


@dataclass(frozen=True)
class Sheet:
    """One exercise as it is stored: a number to find, or code to write."""

    hints: list[str]
    why: str  # the worked solution's explanation
    number: float | None = None
    slips: dict[str, str] = field(default_factory=dict)  # likely wrong numbers, and their causes
    python: str = ""  # the solution, whose last function is the answer
    cuda: str = ""  # the solution's kernel: its source, or the name of one of the course's files
    changes: list[list[str]] = field(default_factory=list)  # from that file to the solution
    untouched: list[str] = field(default_factory=list)  # see `marks`
    cpu: bool = False
    op: str = "matmul"
    operation: str = ""  # in place of `op`: Python that ends with a lab.Operation
    dtype: str = "float32"
    shapes: list[list[int]] | None = None
    budget: dict[str, float] | None = None
    block: list[int] | None = None  # the shape of block that the exercise is about
    sizes: list[Any] = field(default_factory=lambda: [1024, 2048, 4096])  # to be timed at

    @functools.cached_property
    def task(self) -> Operation:
        if not self.operation:
            return problem(self.op)
        *definitions, last = ast.parse(self.operation).body
        scope = _run(ast.unparse(ast.Module(definitions, [])), "<operation>", {})
        return problem(eval(ast.unparse(last), scope))

    @property
    def kernel_source(self) -> str:
        text = source(self.cuda) if self.cuda and "\n" not in self.cuda else self.cuda
        for old, new in self.changes:
            text = text.replace(old, new)
        return text[text.index("\n") + 1 :] if text.startswith("// Faulty") else text


@functools.cache
def sheets() -> dict[str, Sheet]:
    files = sorted((Path(__file__).parent / "sheets").glob("*.toml"))
    tables = (tomllib.loads(file.read_text(encoding="utf-8")) for file in files)
    return {name: Sheet(**table) for each in tables for name, table in each.items()}


def worked_answer(name: str) -> Any:
    """The solution of an exercise, in the form that its `check` takes."""
    sheet = sheets()[name]
    if sheet.number is not None:
        return sheet.number
    kernels = dict(compile(sheet.kernel_source)) if sheet.cuda else {}
    return list(_run(sheet.python, f"<solution of {name}>", kernels).values())[-1]


def _launches(sheet: Sheet, answer: Callable[..., Any]) -> list[Launch]:
    task = sheet.task
    return dry_run(answer, task, task.budget_shape, np.dtype(sheet.dtype))


def marks(sheet: Sheet, answer: Callable[..., Any]) -> list[str]:
    """What tells an untouched answer: a digest of its launches, and its kernels' fingerprints."""
    launches = _launches(sheet, answer)
    return [digest(*spelling(launches)), *(each.program.fingerprint for each in launches)]


def _is_blank(function: Callable[..., Any]) -> bool:
    """Whether a function's body is only `...`, with or without a docstring."""
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    return code is not None and code.co_code in _BLANK_BODIES


def _blank() -> None: ...


def _blank_with_docstring() -> None:
    """Nothing."""


_BLANK_BODIES = (_blank.__code__.co_code, _blank_with_docstring.__code__.co_code)


class Exercise:
    """One exercise of a lesson."""

    def __init__(self, name: str) -> None:
        self._name, self._sheet, self._hints_shown = name, sheets()[name], 0

    def __repr__(self) -> str:
        return f"<Exercise {self._name}>"

    @property
    def operation(self) -> Operation:
        """What an answer must compute, for the `op=` of `lab.check` and `lab.benchmark`."""
        return self._sheet.task

    def _check_number(self, answer: Any, right: float) -> Verdict:
        if not isinstance(answer, numbers.Real):
            return Verdict(Status.FAILED, f"The answer is a number, not {type(answer).__name__}.")
        if math.isclose(answer, right, rel_tol=1e-9):
            return Verdict(Status.PASSED, "Correct.", self._sheet.why.strip())
        slips = {float(number): cause for number, cause in self._sheet.slips.items()}
        return Verdict(
            Status.FAILED, f"{answer} is not right.", slips.get(float(answer), "Try a hint.")
        )

    def _is_untouched(self, answer: Any) -> bool:
        if answer is None or answer is ... or _is_blank(answer):
            return True
        if not self._sheet.untouched or not callable(answer):
            return False
        try:
            return not set(self._sheet.untouched).isdisjoint(marks(self._sheet, answer))
        except Exception:  # the check will report it
            return False

    def _what_is_left(self, answer: Any) -> str:
        """Which part of an untouched answer is so. The learner may have written the other."""
        if not callable(answer):
            return ""
        if _is_blank(answer):
            job = "" if self._sheet.cpu else " It must launch the kernel."
            return f"`{answer.__name__}` has nothing in its body.{job}"
        for launch in _launches(self._sheet, answer):
            if launch.program.fingerprint in self._sheet.untouched:
                return f"`{launch.program.name}` is as it was given. Edit it, and run its cell."
        return "The launcher does just what it did when it was given."

    def check(self, answer: Any) -> Verdict:
        """A verdict on a number or a function, which is true only if it is right."""
        sheet = self._sheet
        if self._is_untouched(answer):
            return Verdict(Status.NOT_DONE, _NOT_DONE, self._what_is_left(answer))
        if sheet.number is not None:
            return self._check_number(answer, sheet.number)
        if sheet.cpu and callable(answer) and not isinstance(answer, OnCpu):
            answer = on_cpu(answer)
        verdict = check(answer, sheet.task, sheet.dtype, sheet.budget, shapes=sheet.shapes)
        for launch in _launches(sheet, answer) if verdict and sheet.block else ():
            if list(launch.block) != sheet.block:
                wanted = f"This exercise asks for {tuple(sheet.block or ())}."
                return Verdict(
                    Status.FAILED, f"Right answers, but in blocks of {launch.block}.", wanted
                )
        return verdict

    def hint(self) -> Shown:
        """One more hint each time."""
        hints = self._sheet.hints
        self._hints_shown = min(self._hints_shown + 1, len(hints))
        shown = enumerate(hints[: self._hints_shown], start=1)
        text = "\n".join(f"Hint {i} of {len(hints)}: {hint}" for i, hint in shown)
        return Shown(text, panel("#56B4E9", block(text)))

    def solution(self) -> Shown:
        """The worked solution, with the reasons for it."""
        sheet = self._sheet
        number = "" if sheet.number is None else f"The answer is {sheet.number:,.10g}."
        kernel = f"%%cuda\n{sheet.kernel_source}" if sheet.cuda else ""
        text = "\n\n".join(
            part.strip() for part in (number, sheet.why, kernel, sheet.python) if part
        )
        return Shown(text, panel("#56B4E9", block(text)))

    def benchmark(self, answer: Any, sizes: Iterable[Any] | None = None) -> Timings:
        """Time a right answer beside the worked solution. With no GPU, their counts are shown."""
        sheet = self._sheet
        sizes = sheet.sizes if sizes is None else sizes
        if sheet.number is not None or sheet.cpu:
            raise InputError("This exercise has no kernel to time.")
        solution, verdict = worked_answer(self._name), self.check(answer)
        contenders = {"yours": answer} if verdict else {}
        timings = benchmark(
            {**contenders, "worked solution": solution}, sizes, sheet.task, sheet.dtype
        )
        if not verdict:
            label = "fails the exercise" if verdict.status == Status.FAILED else verdict.status
            reason = Reason(label, f"{verdict.heading}\n{verdict.details}".strip())
            reasons = {("yours", timings.rows[0].shape): reason, **timings.reasons}
            notes = (f"yours was not timed. {reason.message}", *timings.notes)
            return replace(timings, reasons=reasons, notes=notes)
        if all(row.low for row in timings.rows if row.name == "yours"):
            return timings
        task, dtype = sheet.task, np.dtype(sheet.dtype)
        mine, theirs = (counts_of(each, task, dtype) for each in (answer, solution))
        if not isinstance(mine, Counts) or not isinstance(theirs, Counts):
            return timings
        rows = [[name, f"{getattr(mine, name):,}", f"{getattr(theirs, name):,}"] for name in NAMES]
        heading = [f"Counts at {task.describe(task.budget_shape)}", "yours", "worked solution"]
        return replace(timings, notes=(text_table([heading, *rows]), *timings.notes))


_opened = functools.cache(Exercise)  # so that it remembers how many hints it has given


def exercise(name: str) -> Exercise:
    """An exercise by its id, with `.check(answer)`, `.hint()` and `.solution()`."""
    if (key := str(name).strip().lower()) not in sheets():
        raise InputError(f"There is no exercise {name!r}. There are {', '.join(sheets())}.")
    return _opened(key)
