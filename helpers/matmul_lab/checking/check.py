"""`lab.check`: try a launcher on many shapes, in the simulator first and then on the GPU."""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..display.progress import waiting
from ..errors import InputError, Unsupported
from ..launch import devices
from ..launch.kernel import Kernel
from ..launch.trace import Trace, printed_in
from ..results.counts import Counts
from ..results.verdict import Status, Verdict
from ..runtime.memory import Shape
from .budgets import Budget, bounds, require_budget
from .dry_runs import illegal_launch
from .explaining import explain
from .explaining.costs import costliest_lines, meaning, spending
from .operations import RANDOM, Operation
from .problems import OnCpu, problem
from .trials import Failure, Trial

_LONG_SIDE = 4096  # a shape this wide or tall is tried last: it is no help in finding a plain bug
_MOST_ON_CPU = 1 << 28  # elements, of all the arrays together


def require_launcher(launcher: Any) -> None:
    if isinstance(launcher, Kernel) or not callable(launcher):
        raise InputError(
            f"Expected a launcher, not {launcher!r}. A launcher is a Python function, such as "
            "f(A, B, C), that works out the grid and launches the kernel."
        )


def require_seed(seed: Any) -> None:
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a whole number, and not negative; not {seed!r}.")


def _failed(
    trial: Trial, launcher: Callable[..., Any], failure: Failure, trace: Trace | None
) -> Verdict:
    if not failure.is_compiled:
        return Verdict(Status.FAILED, "Failed: the kernel did not compile.", failure.reason)
    where = "" if trace else " on the GPU"
    heading = f"Failed{where} at {trial.problem.describe(trial.shape)}, with {trial.kind}."
    details, printed = explain(trial, launcher, failure, trace), printed_in(trace) if trace else ""
    return Verdict(Status.FAILED, heading, details, failure.cells, printed=printed)


def _counted(
    launcher: Callable[..., Any], task: Operation, dtype: np.dtype[Any]
) -> Trace | Verdict:
    trial, trace = Trial(task, task.budget_shape, dtype, RANDOM), Trace(quiet=True)
    failure = trial.run(launcher, trace)
    return _failed(trial, launcher, failure, trace) if failure else trace


def counts_of(
    launcher: Callable[..., Any], task: Operation, dtype: np.dtype[Any]
) -> Counts | Verdict:
    """A launcher's counts at the budget's shape, or the verdict if it fails there."""
    trace = _counted(launcher, task, dtype)
    return trace if isinstance(trace, Verdict) else trace.counts


def over_budget(trace: Trace, budget: Budget, task: Operation) -> Verdict | None:
    counts, excess = trace.counts, []
    for name, limit in budget.items():
        (least, most), count = bounds(limit), getattr(counts, name)
        if not least <= count <= most and not least <= round(count, 2) <= most:
            count = round(count, 2)  # two decimals of a ratio, if they show the excess
        if count > most:
            excess.append(f"{name} is {count:,.10g}, and the budget is {most:,.10g}.")
            excess += spending(trace, name)
        elif count < least:
            excess.append(f"{name} is {count:,.10g}, and must be at least {least:,.10g}.")
            excess += meaning(name)
            if name == "flops_per_byte":
                excess += costliest_lines(trace, "global_load_bytes", " bytes loaded")
    if not counts.global_store_bytes:
        excess = ["No kernel was seen to write the result, so there was nothing to count."]
    heading = f"Right answers, but over budget at {task.describe(task.budget_shape)}."
    return Verdict(Status.FAILED, heading, "\n".join(excess)) if excess else None


def _shapes(launcher: Callable[..., Any], task: Operation, sizes: Any) -> list[Shape]:
    shapes = task.shapes_of(task.shapes if sizes is None else sizes)
    if not shapes:
        raise InputError("shapes needs at least one shape.")
    if isinstance(launcher, OnCpu) and max(map(task.elements, shapes)) > _MOST_ON_CPU:
        raise InputError(f"A function for the CPU is checked on at most {_MOST_ON_CPU:,} elements.")
    return sorted(shapes, key=lambda shape: (max(shape) > _LONG_SIDE, math.prod(shape)))


@dataclass
class _Check:
    """The stages of one check. Each returns a verdict if that is the end of it."""

    launcher: Callable[..., Any]
    task: Operation
    dtype: np.dtype[Any]
    trials: list[Trial]
    refusal: str = ""  # why the simulator could not run it, if it could not
    caveats: dict[str, None] = field(default_factory=dict)
    printed: str = ""  # in the first trial that printed anything

    def simulate(self) -> Verdict | None:
        for trial in self.trials:
            try:
                failure = trial.run(self.launcher, trace := Trace(quiet=True, count=False))
            except Unsupported as error:
                self.refusal = str(error)
                if devices.gpu():
                    continue
                return Verdict(Status.NOT_CHECKED, "Not checked: this needs a GPU.", self.refusal)
            self.caveats |= dict.fromkeys(trace.caveats)
            if failure:
                self.printed = ""  # which would pass for this trial's
                return _failed(trial, self.launcher, failure, trace)
            self.printed = self.printed or printed_in(trace)
        return None

    def launch_large(self) -> Verdict | None:
        if (shape := self.task.large_shape) is None:
            return None
        if reason := illegal_launch(self.launcher, self.task, shape, self.dtype):
            heading = f"Right on small shapes, but cannot launch at {self.task.describe(shape)}."
            advice = "The brackets take the grid first, and only the grid may grow with the arrays."
            return Verdict(Status.FAILED, heading, f"{reason}\n{advice}")
        return None

    def count(self, budget: Budget) -> Verdict | None:
        try:
            trace = _counted(self.launcher, self.task, self.dtype)
        except Unsupported as error:
            heading = "Not checked: a budget needs the simulator."
            return Verdict(Status.NOT_CHECKED, heading, str(error))
        return trace if isinstance(trace, Verdict) else over_budget(trace, budget, self.task)

    def finish(self, passed: str) -> Verdict:
        """Try the GPU too, if there is one."""
        if isinstance(self.launcher, OnCpu):
            return Verdict(Status.PASSED, passed)
        if not (gpu := devices.gpu()):
            return Verdict(Status.PASSED, passed, note="Checked in the simulator.")
        try:
            for trial in self.trials:
                if failure := trial.run(self.launcher, None):
                    return _failed(trial, self.launcher, failure, None)
        except Unsupported as error:
            if self.refusal:
                heading = "Not checked: this needs another GPU."
                return Verdict(Status.NOT_CHECKED, heading, str(error))
            return Verdict(Status.PASSED, passed, note=f"Checked in the simulator alone: {error}")
        if self.refusal:
            note = f"Checked on the {gpu.name} alone: {self.refusal}"
            return Verdict(Status.PASSED, passed, note=note)
        note = f"Checked in the simulator, and on the {gpu.name}."
        return Verdict(Status.PASSED, passed, note=note)


@waiting("Checking")
def check(
    launcher: Callable[..., Any],
    op: str | Operation = "matmul",
    dtype: Any = np.float32,
    budget: Budget | None = None,
    *,
    shapes: Iterable[Any] | None = None,
    budget_shape: Any = None,
    seed: int = 0,
) -> Verdict:
    """A verdict on a launcher, which is true only if it passed.

    `budget` limits counts by name, as in `{"global_load_sectors": 5000}`, at the
    operation's own `budget_shape` or at this one. `shapes` replaces the usual ones.
    """
    require_launcher(launcher)
    task = problem(op).counted_at(budget_shape).named_for(launcher)
    dtype = task.element_type(dtype)
    tried = _shapes(launcher, task, shapes)
    require_budget({} if budget is None else budget)
    require_seed(seed)
    trials = [Trial(task, shape, dtype, kind, seed) for shape, kind in task.cases(tried, dtype)]
    stages = _Check(launcher, task, dtype, trials)

    verdict = stages.simulate()
    if verdict is None and shapes is None and not isinstance(launcher, OnCpu):
        verdict = stages.launch_large()
    if verdict is None and budget:
        verdict = stages.count(budget)
    if verdict is None:
        passed = f"Passed on {len(tried)} shape{'s' * (len(tried) > 1)}"
        verdict = stages.finish(passed + (", and within budget." if budget else "."))
    return replace(
        verdict, caveats=tuple(stages.caveats), printed=verdict.printed or stages.printed
    )
