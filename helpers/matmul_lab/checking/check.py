"""`lab.check`: try a launcher on many shapes, in the simulator first and then on the GPU."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import InputError, Unsupported
from ..launch import devices
from ..launch.kernel import Kernel
from ..launch.trace import Trace
from ..results.counts import NAMES, Counts
from ..results.verdict import Status, Verdict
from .problems import OnCpu, Problem, Shape, problem
from .trials import INFINITE, LARGE, RANDOM, WHOLE, Failure, Trial, element_type

Budget = Mapping[str, float]
_BUDGETED = (*NAMES, "sectors_per_request", "bank_conflicts")
_LONGEST_SUM = 2**24 // 9  # past this, sums of small whole numbers are not exact in float32


def require_launcher(launcher: Any) -> None:
    if isinstance(launcher, Kernel) or not callable(launcher):
        raise InputError(
            f"Expected a launcher, not {launcher!r}. A launcher is a Python function, such as "
            "f(A, B, C), that works out the grid and launches the kernel."
        )


def _trials(task: Problem, shapes: list[Shape], dtype: np.dtype[Any], seed: int) -> Iterator[Trial]:
    for shape in shapes:
        yield from (Trial(task, shape, dtype, kind, seed) for kind in (WHOLE, RANDOM))
    if dtype == np.float16 and task.name != "add":
        # In a long sum of random numbers, what float32 may lose would hide what float16 does.
        yield Trial(task, max(shapes, key=task.terms), dtype, LARGE, seed)
    several_rows = [shape for shape in shapes if shape[0] > 1 and task.terms(shape) % 8]
    if dtype.kind == "f" and task.name != "add":
        yield from (Trial(task, shape, dtype, INFINITE, seed) for shape in several_rows[1:2])


def _failed(trial: Trial, failure: Failure, where: str = "") -> Verdict:
    heading = f"Failed{where} at {trial.problem.describe(trial.shape)}, with {trial.kind}."
    return Verdict(Status.FAILED, heading, failure.reason, failure.cells)


def counts_of(
    launcher: Callable[..., Any], task: Problem, dtype: np.dtype[Any]
) -> Counts | Verdict:
    """A launcher's counts at the budget's shape, or the verdict if it fails there."""
    trial, trace = Trial(task, task.budget_shape, dtype, RANDOM), Trace(quiet=True)
    failure = trial.run(launcher, trace)
    return _failed(trial, failure) if failure else trace.counts


def _over_budget(counts: Counts, budget: Budget, task: Problem) -> Verdict | None:
    excess = [
        f"{name} is {getattr(counts, name):,.10g}, and the budget is {most:,.10g}."
        for name, most in budget.items()
        if getattr(counts, name) > most
    ]
    if not counts.global_store_bytes:
        excess = ["No kernel was seen to write the result, so there was nothing to count."]
    heading = f"Right answers, but over budget at {task.describe(task.budget_shape)}."
    return Verdict(Status.FAILED, heading, "\n".join(excess)) if excess else None


def check(
    launcher: Callable[..., Any],
    op: str = "matmul",
    dtype: Any = np.float32,
    budget: Budget | None = None,
    *,
    shapes: Iterable[Any] | None = None,
    seed: int = 0,
) -> Verdict:
    """A verdict on a launcher, which is true only if it passed.

    `budget` limits counts by name, as in `{"global_load_sectors": 5000}`, at 64 x 64 x 64 for
    matmul and 256 x 256 for matvec. `shapes` replaces the usual ones.
    """
    require_launcher(launcher)
    task, dtype = problem(op), element_type(dtype)
    tried = sorted(map(task.shape_of, task.shapes if shapes is None else shapes), key=math.prod)
    if not tried or max(map(task.terms, tried)) > _LONGEST_SUM:
        raise InputError(
            f"shapes needs at least one shape, with sums of at most {_LONGEST_SUM:,} terms."
        )
    for name in set(budget or ()) - set(_BUDGETED):
        raise InputError(f"There is no count named {name!r}. Try {', '.join(_BUDGETED)}.")
    trials, gpu = list(_trials(task, tried, dtype, seed)), devices.gpu()
    passed = f"Passed on {len(tried)} shape{'s' * (len(tried) > 1)}"
    passed += ", and within budget." if budget else "."

    refusal = ""
    for trial in trials:
        try:
            if failure := trial.run(launcher, Trace(quiet=True, count=False)):
                return _failed(trial, failure)
        except Unsupported as error:
            refusal = str(error)
            if not gpu:
                break
    if refusal and not gpu:
        return Verdict(Status.NOT_CHECKED, "Not checked: this needs a GPU.", refusal)
    if budget:
        try:
            counts = counts_of(launcher, task, dtype)
        except Unsupported as error:
            return Verdict(
                Status.NOT_CHECKED, "Not checked: a budget needs the simulator.", str(error)
            )
        if isinstance(counts, Verdict):
            return counts
        if (over := _over_budget(counts, budget, task)) is not None:
            return over
    if isinstance(launcher, OnCpu):
        return Verdict(Status.PASSED, passed)
    if not gpu:
        return Verdict(Status.PASSED, passed, note="Checked in the simulator.")
    try:
        for trial in trials:
            if failure := trial.run(launcher, None):
                return _failed(trial, failure, " on the GPU")
    except Unsupported as error:
        if refusal:
            return Verdict(Status.NOT_CHECKED, "Not checked: this needs another GPU.", str(error))
        return Verdict(Status.PASSED, passed, note=f"Checked in the simulator alone: {error}")
    where = (
        f"on the {gpu.name} alone: {refusal}"
        if refusal
        else f"in the simulator, and on the {gpu.name}."
    )
    return Verdict(Status.PASSED, passed, note=f"Checked {where}")
