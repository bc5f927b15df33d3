"""Try a launcher in the simulator, before a benchmark lets it loose on the GPU."""

import contextlib
from typing import Any

import numpy as np

from ..checking.dry_runs import Launcher, dry_run, launches_on, placeholders
from ..checking.problems import Problem, Shape
from ..checking.trials import WHOLE, Trial
from ..devices.dry_run import NO_MEMORY
from ..errors import Unsupported
from ..ladder.products import matmul, matvec
from ..launch.trace import Trace
from .contenders import WithCopies, spelling

_LARGEST_TILE = {3: 128, 2: 256, 1: 1024}  # that a kernel may assume to divide each of so many axes
_passed: set[tuple[object, ...]] = set()


def _is_trusted(launcher: Launcher, task: Problem, shape: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether this is one of the course's own launchers, on a problem of its kind."""
    if launcher in (matmul, matvec) or getattr(launcher, "is_course_kernel", False):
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


def rehearse(launcher: Launcher, task: Problem, shapes: list[Shape], dtype: np.dtype[Any]) -> str:
    """Why the launcher fails, if it does, when simulated on small shapes with the same edges."""
    if isinstance(launcher, WithCopies):
        launcher = launcher.launcher
    if _is_trusted(launcher, task, shapes[0], dtype):
        return ""
    unit = _LARGEST_TILE[len(task.axes)]
    for small in sorted({tuple(min(n, unit + n % unit) for n in shape) for shape in shapes}):
        trial = Trial(task, small, dtype, WHOLE)
        if (key := _key(launcher, trial)) in _passed:
            continue
        try:
            failure = trial.run(launcher, Trace(quiet=True, count=False))
        except Unsupported:
            return ""
        if failure:
            return f"at {task.describe(small)}: {failure.reason}"
        if key:
            _passed.add(key)
    return ""
