"""Try a launcher in the simulator, before a benchmark lets it loose on the GPU."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checking.dry_runs import Launcher, dry_run, illegal_launch, launches_on, placeholders
from ..checking.operations import RANDOM, Operation
from ..checking.problems import WHOLE, BuiltIn
from ..checking.trials import Trial
from ..devices.dry_run import NO_MEMORY
from ..errors import Fault
from ..ladder.products import matmul, matvec
from ..launch.trace import Trace
from ..results.timings import Reason, Untimed
from ..runtime.memory import Shape
from ..runtime.specs import WARP
from .contenders import WithCopies, spelling

ILLEGAL = "cannot launch"
_LARGEST_TILE = {3: 128, 2: 256, 1: 1024}  # that a kernel may assume to divide each of so many axes
_passed: set[tuple[object, ...]] = set()


def _is_trusted(launcher: Launcher, task: Operation, shape: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether this is one of the course's own launchers, on a problem of its kind."""
    is_ours = launcher in (matmul, matvec) or getattr(launcher, "is_course_kernel", False)
    if is_ours and isinstance(task, BuiltIn):
        with contextlib.suppress(Exception):  # such as for the wrong type, which a trial explains
            return bool(dry_run(launcher, task, shape, dtype))
    return False


def _key(launcher: Launcher, trial: Trial) -> tuple[object, ...] | None:
    """What the trial would launch; None if its outcome could depend on anything more."""
    arrays = placeholders(trial.problem, trial.shape, trial.dtype)
    try:
        launches = launches_on(launcher, arrays)
    except Exception:  # the trial itself will report it, if it matters
        return None
    for launch in launches:
        has_contents = any(pointer.buffer.owner is not NO_MEMORY for pointer in launch.pointers())
        if has_contents or launch.program.module.variables:
            return None
    return (trial, *spelling(launches, arrays)) if launches else None


def reason_for(message: str, faults: Sequence[Fault], where: str = "") -> Reason:
    """A failure, labelled by its first fault if it has any."""
    label = f"{faults[0].kind} on line {faults[0].line}" if faults else Untimed.WRONG
    return Reason(label, message, where)


def rehearse(
    launcher: Launcher, task: Operation, shapes: list[Shape], dtype: np.dtype[Any]
) -> Reason | None:
    """Why the launcher fails, if it does, when simulated on small shapes with the same edges.

    It raises `Unsupported` if the simulator cannot run the launcher.
    """
    if isinstance(launcher, WithCopies):
        launcher = launcher.launcher
    if _is_trusted(launcher, task, shapes[0], dtype):
        return None
    unit = _LARGEST_TILE.get(len(task.axes), WARP)
    kind = WHOLE if isinstance(task, BuiltIn) else RANDOM
    for small in sorted({tuple(min(n, unit + n % unit) for n in shape) for shape in shapes}):
        trial, trace = Trial(task, small, dtype, kind), Trace(quiet=True, count=False)
        if (key := _key(launcher, trial)) in _passed:
            continue
        if failure := trial.run(launcher, trace):
            where = task.describe(small)
            if not trace.faults and failure.cells is None:
                is_illegal = illegal_launch(launcher, task, small, dtype)
                return Reason(ILLEGAL if is_illegal else "fails", failure.reason, where)
            return reason_for(failure.reason, trace.faults, where)
        if key:
            _passed.add(key)
    return None
