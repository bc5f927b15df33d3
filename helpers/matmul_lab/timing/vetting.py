"""Make sure of a launcher before it gets a time: on small shapes, and then at the size itself."""

import contextlib
import math
import operator
from collections.abc import Iterable, Sequence

from ..checking.check import arms_of, last_checks
from ..checking.dry_runs import Launcher, dry_run, launches_on, placeholders
from ..checking.full_size import InDoubt, WrongAt, require_right
from ..checking.operations import RANDOM, Operation
from ..checking.problems import WHOLE, BuiltIn
from ..checking.trials import Failure, Trial
from ..compiler.program import Program
from ..devices.dry_run import NO_MEMORY
from ..errors import CompileError, Fault, KernelFault, LaunchError
from ..gemm.products import matmul, matvec
from ..gemm.sources import is_from_course
from ..launch import devices, routing
from ..launch.origins import OutOfDate, launcher_versions
from ..launch.trace import Trace, programs_in
from ..results.timings import Reason, Untimed
from ..results.verdict import Status
from ..runtime.memory import DType, Shape
from ..runtime.specs import WARP
from . import recordings
from .contenders import WithCopies, key_of, spelling

_LARGEST_TILE = {3: 128, 2: 256, 1: 1024}  # that a kernel may assume to divide each of so many axes
_passed: set[tuple[object, ...]] = set()
_found_at_size: dict[tuple[object, ...], Reason | None] = {}


def _is_trusted(launcher: Launcher, task: Operation, shape: Shape, dtype: DType) -> bool:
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


def _is_recorded(launcher: Launcher, task: Operation, shapes: list[Shape], dtype: DType) -> bool:
    """Whether these very launches of the course's code have been checked and timed on a GPU.

    A recording's key numbers the arrays as they appear, so they must appear in their own order.
    """

    def is_in_order(shape: Shape) -> bool:
        key = _key(launcher, Trial(task, shape, dtype, RANDOM))
        return key is not None and [*key[1:]] == spelling(dry_run(launcher, task, shape, dtype))

    if not all(_is_courses_code(launcher, task, s, dtype) and is_in_order(s) for s in shapes):
        return False
    recorded = {key for recording in recordings.available() for key in recording.entries}
    return all(key_of(launcher, task, shape, dtype) in recorded for shape in shapes)


def reason_for(message: str, faults: Sequence[Fault], where: str = "") -> Reason:
    """A failure, labelled by its first fault if it has any."""
    label = f"{faults[0].kind} on line {faults[0].line}" if faults else Untimed.WRONG
    return Reason(label, message, where)


def reason_from(error: Exception, message: str = "", where: str = "") -> Reason:
    """A failure, labelled by the error that a launcher raised."""
    message = message or str(error)
    if isinstance(error, OutOfDate):
        is_broken = isinstance(error, CompileError)
        return Reason(Untimed.NOT_COMPILED if is_broken else Untimed.OUT_OF_DATE, message)
    if isinstance(error, KernelFault):
        return reason_for(message, error.faults, where)
    is_refused = isinstance(error, LaunchError)
    return Reason(Untimed.CANNOT_LAUNCH if is_refused else "fails", message, where)


def _why(trial: Trial, failure: Failure, trace: Trace) -> Reason:
    where = trial.problem.describe(trial.shape)
    if failure.error:
        return reason_from(failure.error, failure.reason, where)
    return reason_for(failure.reason, trace.faults, where)


def _note(launcher: Launcher, programs: Iterable[Program], status: Status) -> None:
    for program in programs:
        last_checks.setdefault(program.fingerprint, (status, launcher_versions(launcher)))


def _try(launcher: Launcher, trial: Trial) -> Reason | None:
    """One trial, of the code as it stands and as each newer GPU would compile it."""
    trace = Trace(quiet=True, count=False)
    failure = trial.run(launcher, trace)
    programs = programs_in(trace)
    for arm in [] if failure else arms_of(programs):
        with routing.compiled_for(arm.number):
            if failure := trial.run(launcher, trace := Trace(quiet=True, count=False)):
                break
    _note(launcher, programs, Status.FAILED if failure else Status.PASSED)
    return _why(trial, failure, trace) if failure else None


def _alone(launcher: Launcher) -> Launcher:
    return launcher.launcher if isinstance(launcher, WithCopies) else launcher


def vet(launcher: Launcher, task: Operation, shapes: list[Shape], dtype: DType) -> Reason | None:
    """Why the launcher fails, if it does, when simulated on small shapes with the same edges.

    It raises `Unsupported` if the simulator cannot run the launcher.
    """
    if _is_trusted(launcher := _alone(launcher), task, shapes[0], dtype):
        return None
    if not devices.gpu() and _is_recorded(launcher, task, shapes, dtype):
        launches = dry_run(launcher, task, shapes[0], dtype)
        _note(launcher, (launch.program for launch in launches), Status.PASSED)
        return None
    unit = _LARGEST_TILE.get(len(task.axes), WARP)
    kind = WHOLE if isinstance(task, BuiltIn) else RANDOM
    for small in sorted({tuple(min(n, unit + n % unit) for n in shape) for shape in shapes}):
        trial = Trial(task, small, dtype, kind)
        if (key := _key(launcher, trial)) in _passed:
            continue
        if reason := _try(launcher, trial):
            return reason
        if key:
            _passed.add(key)
    return None


def _is_courses_code(launcher: Launcher, task: Operation, shape: Shape, dtype: DType) -> bool:
    with contextlib.suppress(Exception):  # such as for a launcher that looks into its arrays
        programs = {launch.program for launch in dry_run(launcher, task, shape, dtype)}
        return all(is_from_course(program.source) for program in programs)
    return False


def _at_size(launcher: Launcher, trial: Trial, compares: bool) -> Reason | None:
    task, shape, dtype = trial.problem, trial.shape, trial.dtype
    compares = compares and not _is_courses_code(launcher, task, shape, dtype)
    try:
        require_right(launcher, task, shape, dtype, compares)
    except WrongAt as wrong:
        return reason_for(str(wrong), wrong.faults, task.describe(wrong.shape))
    except InDoubt as doubt:
        return Reason(Untimed.NOT_CHECKED, str(doubt))
    return None


def vet_at_size(
    launcher: Launcher, task: Operation, shapes: list[Shape], dtype: DType
) -> dict[Shape, Reason]:
    """The shapes at which it does not do its job. Where a GPU runs it, the GPU shows this."""
    if _is_trusted(launcher := _alone(launcher), task, shapes[0], dtype):
        return {}
    reasons, right = {}, list[Shape]()
    for shape in sorted(shapes, key=math.prod, reverse=True):
        is_within = any(all(map(operator.le, shape, larger)) for larger in right)
        key = _key(launcher, trial := Trial(task, shape, dtype, RANDOM))
        if key in _found_at_size:
            reason = _found_at_size[key]
        else:
            reason = _at_size(launcher, trial, compares=not is_within)
        if key and (reason or not is_within):
            _found_at_size[key] = reason
        if reason:
            reasons[shape] = reason
        else:
            right.append(shape)
    return reasons
