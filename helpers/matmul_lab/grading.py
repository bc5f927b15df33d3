"""For the test cells of assignments: `from matmul_lab import grading`."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .checking.budgets import Budget
from .checking.check import check, require_launcher
from .checking.operations import Operation
from .checking.problems import problem
from .checking.transposed import Transposed
from .course.labs import description
from .course.labs.running import check_run
from .course.program_check import check_program
from .course.sealed import Sealed
from .course.stand_in import with_their_definitions
from .course.surplus import Surplus
from .devices.simulator import Simulator
from .errors import InputError, LabError
from .gemm.sources import is_from_course
from .launch.kernel import Kernel
from .results.verdict import Status, Verdict
from .runtime.device import using
from .runtime.launch import InstructionBudget
from .runtime.memory import Shape

__all__ = ["NotPassed", "require", "require_lab", "require_program", "stand_in"]

# Instructions over all threads, for one call. The costliest test of a model answer takes 3.5e8.
_WORK = 4e9
_WORK_PER_OPERATION = 50  # on top of that, so that a teacher may set large shapes
_TOO_MUCH = (
    "That is far more than the task needs. Does the grid count blocks, and not threads? Is "
    "the work shared among the threads, with none of it done twice?"
)


class NotPassed(LabError, AssertionError):
    """An answer does not earn a test's points. The message is the diagnosis."""


def _work_for(task: Operation, shapes: list[Shape] | None, work: float | None) -> float:
    if work is None:
        tried = [*(shapes or task.shapes_of(task.shapes)), task.budget_shape]
        sizes = (task.flops(*shape) if task.flops else math.prod(shape) for shape in tried)
        return _WORK + _WORK_PER_OPERATION * sum(sizes)
    if not isinstance(work, int | float) or not work > 0:
        raise InputError(f"work must be a number of instructions, such as 1e10; not {work!r}.")
    return work


def _judge(examine: Callable[[], Verdict], work: float) -> None:
    """Print a pass, for nbgrader would read a result as partial credit; or raise the diagnosis."""
    allowance = InstructionBudget(work, (surplus := Surplus()).choose)
    # nbgrader gives nothing for a cell that writes to stderr, as a mere warning does.
    with using(Simulator(allowance)), contextlib.redirect_stderr(sys.stdout):
        verdict = examine()
    if verdict.status == Status.NOT_CHECKED and allowance.is_spent:
        details = f"{verdict.details} {_TOO_MUCH}"
        verdict = replace(verdict, heading="Failed: too much work for one test.", details=details)
    verdict = replace(verdict, caveats=(*verdict.caveats, *filter(None, [surplus.note])))
    if not verdict:
        raise NotPassed(repr(verdict))
    print(repr(verdict))


def require(
    launcher: Callable[..., Any],
    kernel: Kernel,
    op: str | Operation = "matmul",
    *,
    budget: Budget | None = None,
    shapes: Iterable[Any] | None = None,
    budget_shape: Any = None,
    transposed: str | Sequence[str] | None = None,
    seed: int = 0,
    work: float | None = None,
) -> None:
    """Raise NotPassed unless `launcher` passes `lab.check` in the simulator by launching `kernel`.

    `transposed` names one or more inputs, such as "B", that the launcher is given transposed.
    `work` replaces the limit on instructions, over all threads and all shapes.
    """
    for name in [transposed] if isinstance(transposed, str) else transposed or ():
        op = Transposed(problem(op), name)
    require_launcher(launcher)
    if not isinstance(kernel, Kernel):
        raise NotPassed(f"Expected a kernel, not {kernel!r}. Has something else taken its name?")
    if is_from_course(kernel.source):
        raise NotPassed(
            f"{kernel.name} is one of the course's kernels. Only your own kernel earns points."
        )
    sealed, task = Sealed(launcher, kernel), problem(op).counted_at(budget_shape)
    sizes = None if shapes is None else task.shapes_of(shapes)
    _judge(
        lambda: check(sealed, task, budget=budget, shapes=sizes, seed=seed),
        _work_for(task, sizes, work),
    )


def require_lab(submission: Mapping[str, str], test: str, data: str = "") -> None:
    """Raise NotPassed unless some texts, by file name, pass a test of the `lab.toml` here."""
    runs = description.read(Path.cwd())
    if not (run := next((r for r in runs if (r.title, r.data) == (test, data)), None)):
        raise InputError(f"{description.FILE} has no test {test!r} with the data set {data!r}.")
    _judge(lambda: check_run(submission, run, runs), run.test.work or _WORK)


def require_program(
    program: str,
    op: str | Operation = "matmul",
    *,
    budget: Budget | None = None,
    shapes: Iterable[Any] | None = None,
    budget_shape: Any = None,
    headers: Mapping[str, str] | None = None,
    strict: bool = False,
    seed: int = 0,
    work: float | None = None,
) -> None:
    """Raise NotPassed unless a whole program's kernels compute `op`, from files and into a file.

    It may include `headers`, which are texts by file name. With `strict`, a warning fails it too.
    """
    task = problem(op).counted_at(budget_shape)
    sizes = None if shapes is None else task.shapes_of(shapes)
    _judge(
        lambda: check_program(
            program, task, budget, shapes=sizes, headers=headers, strict=strict, seed=seed
        ),
        _work_for(task, sizes, work),
    )


def stand_in(source: str) -> str:
    """A header with your kernel in place of the student's of that name, for their host code.

    It keeps the macros, constants and functions of the student's cell, which that code may use.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return with_their_definitions(source, shell.history_manager.input_hist_raw if shell else [])
