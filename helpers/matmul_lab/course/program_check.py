"""Check a whole program, which is given the files of its inputs and then that of its output."""

import contextlib
import math
import tempfile
from collections.abc import Iterable, Mapping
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
from ..checking.trials import Failure, Trial
from ..devices.simulator.device import SIMULATOR
from ..display.progress import waiting
from ..display.runs import account
from ..errors import CompileError, InputError, Unsupported
from ..launch import routing
from ..launch.origins import OutOfDate, versions_in
from ..launch.trace import Trace, launches_of, tracing
from ..results.runs import ProgramRun
from ..results.verdict import Status, Verdict
from ..runtime.device import using
from ..runtime.memory import Array, Shape

_FLOAT32 = np.dtype(np.float32)
_LEAST_SHARE = (
    0.5  # of an operation's flops, for kernels: the first term of a sum needs no addition
)
_ON_THE_DEVICE = "The arithmetic belongs in a kernel, and the host only copies its result back."


def _as_matrix(shape: Shape) -> Shape:
    return math.prod(shape[:-1]), shape[-1]


def _save(path: Path, array: Array) -> None:
    rows, cols = _as_matrix(array.shape)
    np.savetxt(path, array.reshape(rows, cols), "%.9g", header=f"{rows} {cols}", comments="")


@dataclass
class _ProgramCheck:
    program: str
    task: Operation
    folder: Path
    seed: int
    is_strict: bool
    printed: str = ""  # in the first right run that printed anything

    @property
    def _output(self) -> Path:
        return self.folder / "out.txt"

    def _trial(self, shape: Shape) -> Trial:
        return Trial(self.task, shape, _FLOAT32, RANDOM, self.seed)

    def _run(self, trial: Trial, launches: contextlib.AbstractContextManager[Any]) -> ProgramRun:
        """`launches` is the context that takes them."""
        inputs = trial.inputs()
        paths = [self.folder / f"input{number}.txt" for number in range(1, len(inputs) + 1)]
        for path, array in zip(paths, inputs, strict=True):
            _save(path, array)
        self._output.unlink(missing_ok=True)
        with using(SIMULATOR), launches:
            return programs.run(self.program, [*paths, self._output], include=[self.folder])

    def _judge_output(self, trial: Trial) -> Failure | None:
        name, shape = self.task.names[-1], self.task.array_shapes(trial.shape)[-1]
        if not self._output.is_file():
            where = f"argv[{len(self.task.names)}]"
            return Failure(f"It wrote no result. End with write_matrix({where}, ...).")
        try:
            got = read_matrix(self._output)
        except InputError as error:
            return Failure(str(error).replace(str(self._output), "its result"))
        rows, cols = _as_matrix(shape)
        if got.shape != (rows, cols) and (len(shape) > 1 or got.shape != (cols, 1)):
            found = " x ".join(map(str, got.shape))
            return Failure(f"It wrote a matrix of {found}, and {name} is {rows} x {cols}.")
        got = got.reshape(shape)
        if (failure := trial.judge(*trial.inputs(), got, shadow=np.isnan(got))) and np.isnan(
            got
        ).all():
            return Failure(
                f"Every element of {name} is NaN, as new_matrix leaves them. Is the result copied "
                "back from the device, after the launch and before it is written?"
            )
        return failure

    def _failure(self, trial: Trial, run: ProgramRun, trace: Trace) -> Failure | None:
        if not run:
            return Failure("")
        if not trace.counts.launches:
            return Failure(f"It launched no kernel. {_ON_THE_DEVICE}")
        if failure := self._judge_output(trial):
            return failure
        needed = self.task.flops(*trial.shape) if self.task.flops else 0
        if (done := trace.counts.flops) < _LEAST_SHARE * needed:
            return Failure(
                f"The result is right, but the kernels did only {done:,} of its {needed:,} "
                f"operations. {_ON_THE_DEVICE}"
            )
        if self.is_strict and run.warnings:
            return Failure("The result is right, but here the program must give no warning.")
        return None

    def attempt(self, shape: Shape) -> Trace | Verdict:
        """The trace of a right run, or else the verdict."""
        trial, trace = self._trial(shape), Trace(quiet=True)
        run = self._run(trial, tracing(trace))
        if not (failure := self._failure(trial, run, trace)):
            self.printed = self.printed or run.output.replace(f"{self.folder}/", "")
            return trace
        summary = [failure.reason]
        if failure.output:
            summary += patterns.describe(failure.output, self.task.names[-1], launches_of(trace))
        details = "\n\n".join(filter(None, ["\n".join(summary), account(run)]))
        details = details.replace(f"{self.folder}/", "")
        heading = f"Failed at {self.task.describe(shape)}."
        return Verdict(Status.FAILED, heading, details, failure.cells)

    def needs_no_kernel(self, shape: Shape) -> bool:
        """Whether the result is still right when every launch is dropped."""
        self._run(trial := self._trial(shape), routing.diverted(lambda launch: None))
        return self._judge_output(trial) is None

    def verdict(self, shapes: list[Shape], budget: Budget) -> Verdict:
        task, traces = self.task, {}
        for shape in dict.fromkeys([*shapes, *[task.budget_shape] * bool(budget)]):
            if isinstance(outcome := self.attempt(shape), Verdict):
                return outcome
            traces[shape] = outcome
        if self.needs_no_kernel(shapes[-1]):
            heading = "Right answers, but not from a kernel."
            details = f"They are still right if the launches are left out. {_ON_THE_DEVICE}"
            return Verdict(Status.FAILED, heading, details)
        if budget and (excess := over_budget(traces[task.budget_shape], budget, task)) is not None:
            return excess
        passed = f"Passed on {len(shapes)} shape{'s' * (len(shapes) > 1)}"
        passed += ", and within budget." if budget else "."
        caveats = dict.fromkeys(caveat for trace in traces.values() for caveat in trace.caveats)
        note = "Checked in the simulator."
        return Verdict(Status.PASSED, passed, note=note, caveats=(*caveats,), printed=self.printed)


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
    if any(layout.dtype != _FLOAT32 for layout in task.layouts(tried[0])):
        raise InputError(f"A program's files hold float32, and {task.name} has other types.")
    if not isinstance(program, str):
        heading = f"The answer is a program's text, not {type(program).__name__}."
        return Verdict(Status.FAILED, heading, "Begin its cell with `%%cuda_program --as NAME`.")
    with tempfile.TemporaryDirectory(prefix="matmul-lab-") as scratch:
        folder = Path(scratch)
        for name, text in (headers or {}).items():
            if Path(name).name != name or not Path(name).suffix or not isinstance(text, str):
                raise InputError('headers gives texts by file name, as in {"kernel.cuh": text}.')
            (folder / name).write_text(text, encoding="utf-8")
        try:
            verdict = _ProgramCheck(program, task, folder, seed, strict).verdict(
                tried, budget or {}
            )
            return replace(verdict, versions=versions_in(program))
        except OutOfDate as error:
            return out_of_date(error, "program")
        except CompileError as error:
            return Verdict(Status.FAILED, "Failed: the program did not compile.", str(error))
        except Unsupported as error:
            return Verdict(Status.NOT_CHECKED, "Not checked: this cannot be run here.", str(error))
