"""`lab.check`: try a launcher on many shapes, in the simulator first and then on the GPU."""

import contextlib
import itertools
import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compiler.architectures import Architecture
from ..compiler.program import Program
from ..display.progress import waiting
from ..errors import InputError, MayNotEnd, TooLarge, Unsupported
from ..launch import devices, preflight, routing
from ..launch.kernel import Kernel
from ..launch.origins import NotCompiled, OutOfDate, launcher_versions
from ..launch.trace import Trace, printed_in, programs_in, threads_in_any_order
from ..results.counts import Counts
from ..results.verdict import Status, Verdict
from ..results.versions import Version, collecting
from ..runtime.launch import Launch, Order
from ..runtime.memory import Shape
from .budgets import Budget, bounds, require_budget
from .dry_runs import dry_run, illegal_launch
from .explaining import explain
from .explaining.costs import costliest_lines, meaning, spending
from .full_size import InDoubt, WrongAt, require_right
from .operations import RANDOM, Operation
from .problems import OnCpu, problem
from .tolerance import Rounding
from .trials import Failure, Trial

_LONG_SIDE = 4096  # a shape this wide or tall is tried last: it is no help in finding a plain bug
_MOST_ON_CPU = 1 << 28  # elements, of all the arrays together
_MOST_REORDERED = 1 << 16  # threads
_ANY_ORDER = (
    "It is right in one order, but a GPU promises none. Here {}. What an atomic returns says who "
    "came before, not which thread or block this is, and __syncthreads() waits for no other "
    "block. Where one step needs all of another to be done, use two launches, or let the block "
    "that is last to finish do the rest."
)
_OVER_BUDGET = "Right answers, but over budget"
# The instructions by which a thread can wait for another, apart from `__syncthreads()`.
_WAITS = re.compile(r"mbarrier|barrier\.cluster|bar(rier)?\.arrive|\batom\.|\.volatile|\.acquire")
# What the last check of each kernel found, by its fingerprint, and with which launcher.
last_checks: dict[str, tuple[Status, Collection[Version]]] = {}


def require_launcher(launcher: Any) -> None:
    if isinstance(launcher, Kernel) or not callable(launcher):
        raise InputError(
            f"Expected a launcher, not {launcher!r}. A launcher is a Python function, such as "
            "f(A, B, C), that works out the grid and launches the kernel."
        )


def require_seed(seed: Any) -> None:
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a whole number, and not negative; not {seed!r}.")


def out_of_date(refusal: OutOfDate, what: str) -> Verdict:
    why = "did not compile" if isinstance(refusal, NotCompiled) else "is not the one on the page"
    return Verdict(Status.FAILED, f"Failed: the {what} {why}.", str(refusal))


def _failed(
    trial: Trial, launcher: Callable[..., Any], failure: Failure, trace: Trace | None
) -> Verdict:
    if isinstance(failure.error, OutOfDate):
        return out_of_date(failure.error, "kernel")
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


def over_budget(trace: Trace, budget: Budget, where: str) -> Verdict | None:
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
    heading = f"{_OVER_BUDGET} {where}".strip() + "."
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
    refusals: dict[Trial, Unsupported] = field(default_factory=dict)  # by the simulator
    programs: dict[Program, None] = field(default_factory=dict)  # that it launched
    unordered: dict[Trial, int] = field(default_factory=dict)  # threads whose order may matter
    caveats: dict[str, None] = field(default_factory=dict)
    printed: str = ""  # in the first trial that printed anything

    def _rounding_in_all(self, failed: Trial, failure: Failure) -> Rounding | None:
        """The tolerance that the later trials need too; None if one has more than rounding."""
        if not (rounding := failure.rounding):
            return None
        for trial in self.trials[self.trials.index(failed) + 1 :]:
            with contextlib.suppress(Unsupported):
                if later := trial.run(self.launcher, Trace(quiet=True, count=False)):
                    if not later.rounding:
                        return None
                    rounding |= later.rounding
        return rounding

    def _simulate(self, trial: Trial) -> Verdict | None:
        trace = Trace(quiet=True, count=False)
        try:
            failure = trial.run(self.launcher, trace)
        finally:
            self.programs |= dict.fromkeys(programs_in(trace))
        self.caveats |= dict.fromkeys(trace.caveats)
        if failure:
            self.printed = ""  # which would pass for this trial's
            failure = replace(failure, rounding=self._rounding_in_all(trial, failure))
            return _failed(trial, self.launcher, failure, trace)
        self.printed = self.printed or printed_in(trace)
        self.unordered[trial] = threads_in_any_order(trace)
        return None

    def simulate(self) -> Verdict | None:
        for trial in self.trials:
            try:
                if (verdict := self._simulate(trial)) is not None:
                    return verdict
            except Unsupported as error:
                self.refusals[trial] = error
                if isinstance(error, MayNotEnd) and not (devices.gpu() and preflight.is_waived()):
                    return _kept_off("Not checked: it may never end.", error)
                if not devices.gpu():
                    return Verdict(Status.NOT_CHECKED, "Not checked: this needs a GPU.", str(error))
        return None

    def simulate_other_arms(self) -> Verdict | None:
        """Try the code that newer GPUs would compile, under `#if __CUDA_ARCH__`."""
        for arm in arms_of(self.programs):
            where = f"as {arm.example} (sm_{arm}) would compile it"
            try:
                with routing.compiled_for(arm.number):
                    for trial in (each for each in self.trials if each not in self.refusals):
                        if (verdict := self._simulate(trial)) is not None:
                            return replace(verdict, heading=f"{verdict.heading[:-1]}, {where}.")
            except Unsupported as error:
                return Verdict(Status.NOT_CHECKED, f"Not checked {where}.", str(error))
        return None

    def simulate_other_order(self) -> Verdict | None:
        """Where the order of atomics could matter, try the largest small trial in others."""
        trials = sorted(filter(self.unordered.get, self.trials), key=self.unordered.__getitem__)
        small = [trial for trial in trials if self.unordered[trial] <= _MOST_REORDERED]
        orders = Order.BACKWARD, Order.FORWARD
        for trial, order in itertools.product(small[-1:] or trials[:1], orders):
            trace = Trace(quiet=True, count=False, order=order)
            try:
                failure = trial.run(self.launcher, trace)
            except Unsupported as error:
                return Verdict(Status.NOT_CHECKED, "Not checked in another order.", str(error))
            if failure:
                size = trial.problem.describe(trial.shape)
                heading = f"Failed at {size}, when its threads run in another order."
                details = f"{failure.reason}\n\n{_ANY_ORDER.format(order.value)}"
                return Verdict(Status.FAILED, heading, details, failure.cells)
        return None

    def launch_large(self) -> Verdict | None:
        if (shape := self.task.large_shape) is None:
            return None
        size = self.task.describe(shape)
        if reason := illegal_launch(self.launcher, self.task, shape, self.dtype):
            heading = f"Right on small shapes, but cannot launch at {size}."
            advice = "The brackets take the grid first, and only the grid may grow with the arrays."
            return Verdict(Status.FAILED, heading, f"{reason}\n{advice}")
        try:
            require_right(self.launcher, self.task, shape, self.dtype, compares=False)
        except WrongAt as wrong:
            heading = f"Right on small shapes, but wrong at {self.task.describe(wrong.shape)}."
            return Verdict(Status.FAILED, heading, str(wrong))
        except InDoubt as doubt:
            heading = f"Right on small shapes, but not checked at {size}."
            return Verdict(Status.NOT_CHECKED, heading, str(doubt))
        return None

    def count(self, budget: Budget) -> Verdict | None:
        try:
            trace = _counted(self.launcher, self.task, self.dtype)
        except Unsupported as error:
            heading = "Not checked: a budget needs the simulator."
            return Verdict(Status.NOT_CHECKED, heading, str(error))
        where = f"at {self.task.describe(self.task.budget_shape)}"
        return trace if isinstance(trace, Verdict) else over_budget(trace, budget, where)

    def finish(self, passed: str) -> Verdict:
        """Try the GPU too, if there is one."""
        if isinstance(self.launcher, OnCpu):
            return Verdict(Status.PASSED, passed)
        if not (gpu := devices.gpu()):
            return Verdict(Status.PASSED, passed, note="Checked in the simulator.")
        # Of a launch that is only too large, the preflight simulates a part.
        unknown = (error for error in self.refusals.values() if not isinstance(error, TooLarge))
        refusal, launches = next(unknown, None), self._unsimulated_launches()
        if launches and all(launch.is_trusted for launch in launches):
            refusal = None
        elif refusal and not preflight.is_waived() and any(map(_may_wait, launches)):
            return _kept_off("Not checked: its threads may wait for ever.", refusal)
        try:
            for trial in self.trials:
                with contextlib.nullcontext() if trial in self.refusals else preflight.unchecked():
                    if failure := trial.run(self.launcher, None):
                        return _failed(trial, self.launcher, failure, None)
        except Unsupported as error:
            if self.refusals:
                return Verdict(
                    Status.NOT_CHECKED, "Not checked: this needs another GPU.", str(error)
                )
            return Verdict(Status.PASSED, passed, note=f"Checked in the simulator alone: {error}")
        if refusal:
            heading = f"Right answers on the {gpu.name}, but not checked for races or other faults."
            return Verdict(Status.NOT_CHECKED, heading, str(refusal))
        note = f"Checked in the simulator, and on the {gpu.name}."
        if self.refusals:
            note = f"Checked on the {gpu.name}, and in the simulator as far as it could go."
        return Verdict(Status.PASSED, passed, note=note)

    def _unsimulated_launches(self) -> list[Launch]:
        with contextlib.suppress(Exception):  # such as for a launcher that looks into its arrays
            trials = self.refusals
            return [
                x for t in trials for x in dry_run(self.launcher, self.task, t.shape, self.dtype)
            ]
        return []


def _may_wait(launch: Launch) -> bool:
    return bool(_WAITS.search(launch.program.ptx().text))


def _kept_off(heading: str, error: Unsupported) -> Verdict:
    note = f"It was kept off the GPU. {preflight.TO_RUN_ANYWAY}" if devices.gpu() else ""
    return Verdict(Status.NOT_CHECKED, heading, str(error), note=note)


def arms_of(programs: Iterable[Program]) -> list[Architecture]:
    arms = {arm for program in programs for arm in program.arms}
    return sorted(arms, key=lambda arm: arm.number)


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

    with collecting(set(functions := launcher_versions(launcher))) as versions:
        verdict = stages.simulate()
        if verdict is None:
            verdict = stages.simulate_other_order()
        if verdict is None:
            verdict = stages.simulate_other_arms()
        if verdict is None and shapes is None and not isinstance(launcher, OnCpu):
            verdict = stages.launch_large()
        if verdict is None and budget:
            verdict = stages.count(budget)
        if verdict is None:
            passed = f"Passed on {len(tried)} shape{'s' * (len(tried) > 1)}"
            verdict = stages.finish(passed + (", and within budget." if budget else "."))
    is_right = bool(verdict) or verdict.heading.startswith(_OVER_BUDGET)
    for program in stages.programs:
        last_checks[program.fingerprint] = Status.PASSED if is_right else verdict.status, functions
    printed = verdict.printed or stages.printed
    return replace(verdict, caveats=tuple(stages.caveats), printed=printed, versions=versions)
