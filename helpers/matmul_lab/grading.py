"""For the test cells of assignments: `from matmul_lab import grading`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .checking.budgets import Budget
from .checking.check import check, require_launcher
from .checking.operations import Operation
from .checking.problems import problem
from .checking.transposed import Transposed
from .course.program_check import check_program
from .course.sealed import Sealed, is_from_course
from .devices.simulator.device import SIMULATOR
from .errors import LabError
from .launch.kernel import Kernel
from .results.verdict import Verdict
from .runtime.device import using

__all__ = ["NotPassed", "require", "require_program"]


class NotPassed(LabError, AssertionError):
    """An answer does not earn a test's points. The message is the diagnosis."""


def _report(verdict: Verdict) -> None:
    if not verdict:
        raise NotPassed(repr(verdict))
    print(verdict.heading, *verdict.caveats, sep="\n")  # nbgrader reads a result as partial credit


def require(
    launcher: Callable[..., Any],
    kernel: Kernel,
    op: str | Operation = "matmul",
    *,
    budget: Budget | None = None,
    shapes: Iterable[Any] | None = None,
    budget_shape: Any = None,
    transposed: str | None = None,
    seed: int = 0,
) -> None:
    """Raise NotPassed unless `launcher` passes `lab.check` in the simulator by launching `kernel`.

    `transposed` names an input, such as "B", that the launcher and kernel are given transposed.
    """
    if transposed is not None:
        op = Transposed(problem(op), transposed)
    require_launcher(launcher)
    if not isinstance(kernel, Kernel):
        raise NotPassed(f"Expected a kernel, not {kernel!r}. Has something else taken its name?")
    if is_from_course(kernel):
        raise NotPassed(
            f"{kernel.name} is one of the course's kernels. Only your own kernel earns points."
        )
    sealed = Sealed(launcher, kernel)
    with using(SIMULATOR):
        verdict = check(
            sealed, op, budget=budget, shapes=shapes, budget_shape=budget_shape, seed=seed
        )
    _report(verdict)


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
) -> None:
    """Raise NotPassed unless a whole program's kernels compute `op`, from files and into a file.

    It may include `headers`, which are texts by file name. With `strict`, a warning fails it too.
    """
    task = problem(op).counted_at(budget_shape)
    _report(
        check_program(
            program, task, budget, shapes=shapes, headers=headers, strict=strict, seed=seed
        )
    )
