"""Exercises: instant feedback, hints on request, and a worked solution.

Each is a table of a file in `sheets/`, described in docs/own-exercises.md.
"""

import math
import numbers
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..checking.check import check, counts_of
from ..checking.dry_runs import dry_run
from ..checking.operations import Operation
from ..checking.problems import OnCpu, on_cpu
from ..compiler.fingerprints import digest
from ..compiler.lexer import lex, tidy
from ..display.notebook import Shown, block, panel, remark, text_table
from ..errors import InputError
from ..files import user_path
from ..launch import slips
from ..launch.origins import versions_in
from ..results.counts import NAMES, Counts
from ..results.timings import Reason, Timings
from ..results.verdict import Status, Verdict
from ..results.versions import outdated
from ..runtime.launch import Launch
from ..timing.benchmark import benchmark
from ..timing.contenders import spelling
from .program_check import check_program
from .sheet import SIZES, Sheet, read, sheets

_NOT_DONE = "This exercise is not done yet."
# These are comments, so that a cell runs as well if its title is copied with it.
_TWO_CELLS = ["# ---- First cell: CUDA C++ ----", "# ---- Second cell: Python ----"]
_CELL_STYLE = "border:1px solid #8888;padding:6px;margin:4px 0 10px"


def worked_answer(name: str) -> Any:
    """The solution of one of the course's exercises, in the form that its `check` takes."""
    return sheets()[name].worked_answer(name)


def _launches(sheet: Sheet, answer: Callable[..., Any]) -> list[Launch]:
    task = sheet.task
    return dry_run(answer, task, task.budget_shape, np.dtype(sheet.dtype))


def marks(sheet: Sheet, answer: Callable[..., Any] | str) -> list[str]:
    """What tells an untouched answer: a digest of its launches, and its kernels' fingerprints.

    For a program, it is a digest of its tokens.
    """
    if isinstance(answer, str):
        return [digest(*(token.text for token in lex(tidy(answer))))]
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

    def __init__(self, name: str, sheet: Sheet | None = None) -> None:
        self._name, self._sheet, self._hints_shown = name, sheet or sheets()[name], 0

    def __repr__(self) -> str:
        return f"<Exercise {self._name}>"

    @property
    def operation(self) -> Operation:
        """What an answer must compute, for the `op=` of `lab.check` and `lab.benchmark`."""
        return self._sheet.task

    def _check_number(self, answer: Any, right: float) -> Verdict:
        if isinstance(answer, tuple) and (cause := slips.commas_in_number(answer)):
            return Verdict(Status.FAILED, "The answer is one number.", cause)
        if not isinstance(answer, numbers.Real):
            return Verdict(Status.FAILED, f"The answer is a number, not {type(answer).__name__}.")
        if math.isclose(answer, right, rel_tol=1e-9):
            return Verdict(Status.PASSED, "Correct.", self._sheet.why.strip())
        causes = {float(number): cause for number, cause in self._sheet.slips.items()}
        return Verdict(
            Status.FAILED, f"{answer} is not right.", causes.get(float(answer), "Try a hint.")
        )

    def _is_untouched(self, answer: Any) -> bool:
        if answer is None or answer is ... or _is_blank(answer):
            return True
        if self._sheet.program and isinstance(answer, str):
            if outdated(versions_in(answer)):
                return False
            return not lex(tidy(answer)) or marks(self._sheet, answer)[0] in self._sheet.untouched
        if not self._sheet.untouched or not callable(answer):
            return False
        try:
            return not set(self._sheet.untouched).isdisjoint(marks(self._sheet, answer))
        except Exception:  # the check will report it
            return False

    def _what_is_left(self, answer: Any) -> str:
        """Which part of an untouched answer is so. The learner may have written the other."""
        if isinstance(answer, str):
            return "The program is as it was given. Edit it, and run its cell."
        if not callable(answer):
            return ""
        if _is_blank(answer):
            job = "" if self._sheet.cpu else " It must launch the kernel."
            return f"`{answer.__name__}` has nothing in its body.{job}"
        for launch in _launches(self._sheet, answer):
            if launch.program.fingerprint in self._sheet.untouched:
                return f"`{launch.program.name}` is as it was given. Edit it, and run its cell."
        return "The launcher does just what it did when it was given."

    def check(self, answer: Any, *more: Any) -> Verdict:
        """A verdict on a number, a function or a program, which is true only if it is right."""
        sheet = self._sheet
        if more and sheet.number is None:
            wanted = "the text of a program" if sheet.program else "a Python function"
            raise InputError(f"check takes one answer, {wanted}, and was given {1 + len(more)}.")
        answer = (answer, *more) if more else answer
        if self._is_untouched(answer):
            return Verdict(Status.NOT_DONE, _NOT_DONE, self._what_is_left(answer))
        if sheet.number is not None:
            return self._check_number(answer, sheet.number)
        if sheet.program:
            return check_program(
                answer, sheet.task, sheet.limits, shapes=sheet.shapes, strict=sheet.strict
            )
        if sheet.cpu and callable(answer) and not isinstance(answer, OnCpu):
            answer = on_cpu(answer)
        verdict = check(answer, sheet.task, sheet.dtype, sheet.limits, shapes=sheet.shapes)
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
        text = text or "This exercise has no hints."
        return Shown(text, panel("#56B4E9", block(text)))

    def solution(self) -> Shown:
        """The worked solution, with the reasons for it."""
        sheet = self._sheet
        number = "" if sheet.number is None else f"The answer is {sheet.number:,.10g}."
        kernel = f"%%cuda\n{sheet.kernel_source}" if sheet.cuda else ""
        if sheet.program:
            kernel = f"%%cuda_program --as {self._name.replace('-', '_')}\n{sheet.kernel_source}"
        cells = [cell.strip() for cell in (kernel, sheet.python) if cell]
        titles = _TWO_CELLS if len(cells) == 2 else [""] * len(cells)
        reasons = "\n\n".join(part.strip() for part in (number, sheet.why) if part)
        text, markup = [reasons], [block(reasons)]
        for title, cell in zip(titles, cells, strict=True):
            text.append(f"{title}\n{cell}".strip())
            markup += [remark(title), block(cell, _CELL_STYLE)]
        return Shown("\n\n".join(filter(None, text)), panel("#56B4E9", "".join(markup)))

    def benchmark(self, answer: Any, sizes: Iterable[Any] = SIZES) -> Timings:
        """Time a right answer beside the worked solution. With no GPU, their counts are shown."""
        sheet = self._sheet
        sizes = (sheet.sizes or SIZES) if sizes is SIZES else sizes
        if sheet.number is not None or sheet.cpu:
            raise InputError("This exercise has no kernel to time.")
        if sheet.program:
            raise InputError("A whole program is not timed here. Time its kernel with events.")
        solution, verdict = sheet.worked_answer(self._name), self.check(answer)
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
        used = [name for name in NAMES if getattr(mine, name) or getattr(theirs, name)]
        rows = [[name, f"{getattr(mine, name):,}", f"{getattr(theirs, name):,}"] for name in used]
        heading = [f"Counts at {task.describe(task.budget_shape)}", "yours", "worked solution"]
        return replace(timings, notes=(text_table([heading, *rows]), *timings.notes))


_opened: dict[tuple[str, str], Exercise] = {}  # so that each remembers the hints that it has given


def exercise(name: str, sheet: str | os.PathLike[str] | None = None) -> Exercise:
    """An exercise by its id, with `.check(answer)`, `.hint()` and `.solution()`.

    `sheet` is the path of a file of your own exercises, to look in instead of the course's.
    """
    known = sheets() if sheet is None else read(user_path(sheet))
    if (key := str(name).strip().lower()) not in known:
        raise InputError(f"There is no exercise {name!r}. There are {', '.join(known) or 'none'}.")
    return _opened.setdefault((key, repr(known[key])), Exercise(key, known[key]))
