"""Check a whole program: that it makes no mistake, and that its kernels give the right result."""

import abc
import contextlib
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import programs
from ..checking.budgets import Budget, require_budget
from ..checking.check import out_of_date, over_budget, require_seed
from ..checking.explaining import patterns
from ..checking.matrix_files import read_matrix
from ..checking.operations import RANDOM, Operation
from ..checking.tolerance import is_float
from ..checking.trials import Failure, Trial
from ..display.progress import waiting
from ..display.runs import account
from ..errors import CompileError, InputError, Unsupported
from ..launch import devices, routing
from ..launch.origins import OutOfDate, versions_in
from ..launch.trace import Trace, launches_of, tracing
from ..results.runs import ProgramRun
from ..results.verdict import Status, Verdict
from ..runtime.device import using
from ..runtime.launch import Launch
from ..runtime.memory import Array, Shape

_FLOAT32 = np.dtype(np.float32)
_LEAST_SHARE = (
    0.5  # of an operation's flops, for kernels: the first term of a sum needs no addition
)
_ON_THE_DEVICE = "The arithmetic belongs in a kernel, and the host only copies its result back."


def _as_matrix(shape: Shape) -> Shape:
    return math.prod(shape[:-1]), shape[-1]


def _argument(value: Array, path: Path) -> object:
    """A scalar as it is, and an array as the file in which this saves it."""
    if is_float(value.dtype):
        value, digits = value.astype(np.float64), "%.17g" if value.itemsize == 8 else "%.9g"
    else:
        digits = "%d"
    if not value.ndim:
        return digits % value.item()
    rows, cols = _as_matrix(value.shape)
    np.savetxt(path, value.reshape(rows, cols), digits, header=f"{rows} {cols}", comments="")
    return path


@contextlib.contextmanager
def _traced(trace: Trace, allow_races: bool) -> Iterator[None]:
    """A program makes its own arrays, so races can be allowed only on all of global memory."""
    with tracing(trace):
        simulate = devices.diversion.get()
        assert simulate

        def handle(launch: Launch) -> Any:
            for pointer in launch.pointers():
                pointer.buffer.allocation.may_race = allow_races
            return simulate(launch)

        with routing.diverted(handle):
            yield


@dataclass
class Case(abc.ABC):
    """One way of running a program, and what it must then produce."""

    where: str  # such as "at n = 4"
    folder: Path  # of its files, which messages leave out of their paths
    flops: float  # that the result takes; 0 if that is not known

    @abc.abstractmethod
    def run(self) -> ProgramRun: ...

    @abc.abstractmethod
    def judge(self, run: ProgramRun) -> Failure | None:
        """What is wrong with the result of the run that has just ended."""


@dataclass
class _OperationCase(Case):
    """The program is given the files of its inputs, and then those of its outputs."""

    program: str
    trial: Trial

    @property
    def task(self) -> Operation:
        return self.trial.problem

    @property
    def _outputs(self) -> list[Path]:
        count = len(self.task.outputs)
        return [self.folder / f"out{n + 1 if count > 1 else ''}.txt" for n in range(count)]

    def run(self) -> ProgramRun:
        inputs = enumerate(self.trial.inputs(), start=1)
        words = [_argument(value, self.folder / f"input{n}.txt") for n, value in inputs]
        for path in self._outputs:
            path.unlink(missing_ok=True)
        return programs.run(self.program, [*words, *self._outputs], include=[self.folder])

    def _read_output(self, number: int) -> Array | Failure:
        place, path = self.task.outputs[number], self._outputs[number]
        name, (shape, dtype, _) = self.task.names[place], self.task.layouts(self.trial.shape)[place]
        if not path.is_file():
            writer = "write_matrix" if dtype == _FLOAT32 else "write_array"
            where = f"argv[{self.task.arity + number + 1}]"
            return Failure(f"It wrote no result. End with {writer}({where}, ...).")
        try:
            got = read_matrix(path, dtype)
        except InputError as error:
            return Failure(str(error).replace(str(path), "its result"))
        rows, cols = _as_matrix(shape)
        if got.shape != (rows, cols) and (len(shape) > 1 or got.shape != (cols, 1)):
            found = " x ".join(map(str, got.shape))
            return Failure(f"It wrote a matrix of {found}, and {name} is {rows} x {cols}.")
        return got.reshape(shape)

    def judge(self, run: ProgramRun) -> Failure | None:
        trial, outputs = self.trial, []
        for number in range(len(self._outputs)):
            if isinstance(got := self._read_output(number), Failure):
                return got
            outputs.append(got)
        failure = trial.judge(*trial.inputs(), *outputs, shadows=[got != got for got in outputs])
        if failure and (output := failure.output) and (output.got != output.got).all():
            return Failure(
                f"Every element of {output.name} is NaN, as new_matrix leaves "
                "them. Is the result copied back from the device, after the launch and before it "
                "is written?"
            )
        return failure


def _failure(case: Case, run: ProgramRun, trace: Trace, strict: bool) -> Failure | None:
    if not run:
        return Failure("")
    if not trace.counts.launches:
        return Failure(f"It launched no kernel. {_ON_THE_DEVICE}")
    if failure := case.judge(run):
        return failure
    if (done := trace.counts.flops) < _LEAST_SHARE * case.flops:
        return Failure(
            f"The result is right, but the kernels did only {done:,} of its {case.flops:,} "
            f"operations. {_ON_THE_DEVICE}"
        )
    if strict and run.warnings:
        return Failure("The result is right, but here the program must give no warning.")
    return None


def _attempt(case: Case, allow_races: bool, strict: bool) -> tuple[Trace, str] | Verdict:
    """The trace of a right run and what it printed, or else the verdict."""
    with _traced(trace := Trace(quiet=True), allow_races):
        run = case.run()
    if not (failure := _failure(case, run, trace, strict)):
        return trace, run.output.replace(f"{case.folder}/", "")
    summary = [failure.reason]
    if failure.output:
        summary += patterns.describe(failure.output, launches_of(trace))
        summary += [str(failure.rounding)] if failure.rounding else []
    details = "\n\n".join(filter(None, ["\n".join(summary), account(run)]))
    heading = f"Failed {case.where}".strip() + "."
    return Verdict(Status.FAILED, heading, details.replace(f"{case.folder}/", ""), failure.cells)


def _needs_no_kernel(case: Case) -> bool:
    """Whether the result is still right when every launch is dropped."""
    with routing.diverted(lambda launch: None):
        return case.judge(case.run()) is None


def verdict_on(
    cases: Sequence[Case],
    witness: Case,
    counted: Case,
    budget: Budget,
    passed: str,
    *,
    allow_races: bool,
    strict: bool,
) -> Verdict:
    """All `cases` must be right, `witness` wrong without its launches, and `counted` in budget."""
    traces, printed = {}, ""
    try:
        with using(devices.simulator()):
            for case in {case.where: case for case in (*cases, *[counted] * bool(budget))}.values():
                if isinstance(outcome := _attempt(case, allow_races, strict), Verdict):
                    return outcome
                traces[case.where], printed = outcome[0], printed or outcome[1]
            if _needs_no_kernel(witness):
                details = f"They are still right if the launches are left out. {_ON_THE_DEVICE}"
                return Verdict(Status.FAILED, "Right answers, but not from a kernel.", details)
    except OutOfDate as error:
        return out_of_date(error, "program")
    except CompileError as error:
        details = str(error).replace(f"{witness.folder}/", "")
        return Verdict(Status.FAILED, "Failed: the program did not compile.", details)
    except Unsupported as error:
        return Verdict(Status.NOT_CHECKED, "Not checked: this cannot be run here.", str(error))
    if budget and (excess := over_budget(traces[counted.where], budget, counted.where)) is not None:
        return excess
    passed += ", and within budget." if budget else "."
    caveats = dict.fromkeys(caveat for trace in traces.values() for caveat in trace.caveats)
    note = "Checked in the simulator."
    return Verdict(Status.PASSED, passed, note=note, caveats=(*caveats,), printed=printed)


@waiting("Checking")
def check_program(
    program: Any,
    task: Operation,
    budget: Budget | None = None,
    *,
    shapes: Iterable[Any] | None = None,
    headers: Mapping[str, str] | None = None,
    strict: bool = False,
    seed: int = 0,
) -> Verdict:
    """A verdict on a program's text. It may include `headers`, which are texts by file name."""
    require_budget({} if budget is None else budget)
    require_seed(seed)
    tried = sorted(task.shapes_of(task.shapes if shapes is None else shapes), key=math.prod)
    if not tried:
        raise InputError("shapes needs at least one shape.")
    if not isinstance(program, str):
        heading = f"The answer is a program's text, not {type(program).__name__}."
        return Verdict(Status.FAILED, heading, "Begin its cell with `%%cuda_program --as NAME`.")
    with tempfile.TemporaryDirectory(prefix="matmul-lab-") as scratch:
        folder = Path(scratch)
        for name, text in (headers or {}).items():
            if Path(name).name != name or not Path(name).suffix or not isinstance(text, str):
                raise InputError('headers gives texts by file name, as in {"kernel.cuh": text}.')
            (folder / name).write_text(text, encoding="utf-8")

        def case(shape: Shape) -> Case:
            is_counted = is_float(task.element_type(_FLOAT32))  # as integer arithmetic is not
            flops = task.flops(*shape) if task.flops and is_counted else 0
            trial = Trial(task, shape, _FLOAT32, RANDOM, seed)
            return _OperationCase(f"at {task.describe(shape)}", folder, flops, program, trial)

        verdict = verdict_on(
            [*map(case, tried)],
            case(tried[-1]),
            case(task.budget_shape),
            budget or {},
            f"Passed on {len(tried)} shape{'s' * (len(tried) > 1)}",
            allow_races=bool(task.racy),
            strict=strict,
        )
    return replace(verdict, versions=versions_in(program))
