"""`lab.benchmark`: time launchers beside cuBLAS, or show their recorded or predicted times."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from ..checking.check import require_launcher
from ..checking.dry_runs import Launcher
from ..checking.operations import Operation
from ..checking.problems import BuiltIn, OnCpu, problem
from ..display.progress import Progress, waiting
from ..errors import InputError, MayNotEnd, Unsupported
from ..launch.origins import launcher_versions
from ..launch.preflight import is_waived
from ..results.predictions import Prediction
from ..results.timings import ON_THIS_CPU, Reason, Row, Timing, Timings, Untimed
from ..results.versions import Version, collecting
from ..runtime.memory import DType, Shape
from . import measure
from .contenders import key_of, library, library_name
from .gpu_times import Found, Time, times_of
from .unrecorded import prediction_of
from .vetting import vet

_LARGEST_ON_CPU = 4096**3  # multiplications


def _on_cpu(
    name: str, function: OnCpu, task: Operation, shapes: list[Shape], dtype: DType
) -> dict[Row, Time]:
    fitting = [shape for shape in shapes if max(shape) <= (function.up_to or math.inf)]
    if any(math.prod(shape) > _LARGEST_ON_CPU for shape in fitting):
        raise InputError(f"{name} would take too long above 4096. Give on_cpu an up_to.")
    durations = {shape: measure.on_cpu(function, task, shape, dtype) for shape in fitting}
    return {
        (name, shape): (ON_THIS_CPU, astuple(duration)) if duration else (Untimed.WRONG, ())
        for shape, duration in durations.items()
    }


def _vetted(
    launchers: Mapping[str, Launcher],
    task: Operation,
    shapes: list[Shape],
    dtype: DType,
    versions: Mapping[str, set[Version]],
) -> tuple[dict[str, Reason], dict[str, Reason]]:
    """Why some launchers fail in the simulator, and why it cannot try some others."""
    failures, untried = dict[str, Reason](), dict[str, Reason]()
    with Progress("Checking") as bar:
        for done, (name, launcher) in enumerate(launchers.items()):
            bar.update(done / len(launchers))
            try:
                with collecting(versions[name]):
                    if reason := vet(launcher, task, shapes, dtype):
                        failures[name] = reason
            except Unsupported as error:
                may_hang = isinstance(error, MayNotEnd) and not is_waived()
                (failures if may_hang else untried)[name] = Reason(Untimed.NOT_CHECKED, str(error))
    return failures, untried


def _notes(found: Found, untried: Mapping[str, Reason]) -> tuple[str, ...]:
    first_reasons: dict[str, Reason] = {}
    for (name, _), reason in found.reasons.items():
        first_reasons.setdefault(name, reason)
    notes = [f"{name} was not timed. {reason.in_full}" for name, reason in first_reasons.items()]
    for name in untried.keys() - first_reasons if found.is_live else ():
        notes.append(f"{name} gave the right result, but was not checked for faults.")
    for (name, _), prediction in found.predictions.items():
        notes += [f"{name}: {text}" for launch in prediction.launches for text in launch.caveats]
    return tuple(dict.fromkeys(notes + found.notes))


def _explain(
    launchers: Mapping[str, Launcher], found: Found, task: Operation, dtype: DType, row: Row
) -> Prediction:
    name, shape = row
    if launchers.get(name, library) is library:
        raise InputError(f"Only a kernel whose source is at hand can be explained, not {name}.")
    if key_of(launchers[name], task, shape, dtype) != found.keys[row]:
        raise InputError(f"{name} has changed since it was timed. Run the benchmark again.")
    return prediction_of(launchers[name], task, shape, dtype, found.gpu)


@waiting("Timing")
def benchmark(
    launchers: Mapping[str, Launcher] | Launcher,
    sizes: Iterable[Any] = (512, 1024, 2048, 4096),
    op: str | Operation = "matmul",
    dtype: Any = np.float32,
    *,
    cublas: bool = True,
    predict: bool = True,
) -> Timings:
    """Time each launcher at each size: n for a square problem, or a shape such as (M, N, K).

    A result is checked before it is timed. With no GPU, the times are labelled recordings. Where
    there is no recording they are labelled predictions, unless `predict` is false.
    """
    if not isinstance(launchers, Mapping):
        launchers = {getattr(launchers, "__name__", "launcher"): launchers}
    launchers = {str(name): launcher for name, launcher in launchers.items()}
    task = problem(op)
    dtype = task.element_type(dtype)
    shapes = task.shapes_of(sizes)
    if not launchers or not shapes:
        raise InputError("A benchmark needs at least one launcher and one size.")

    on_cpu, for_gpu = dict[Row, Time](), {}
    for name, launcher in launchers.items():
        require_launcher(launcher)
        if isinstance(launcher, OnCpu):
            on_cpu |= _on_cpu(name, launcher, task, shapes, dtype)
        else:
            for_gpu[name] = launcher
    versions = {name: set[Version](launcher_versions(each)) for name, each in launchers.items()}
    failures, untried = _vetted(for_gpu, task, shapes, dtype, versions)
    for_gpu = {name: launcher for name, launcher in for_gpu.items() if name not in failures}
    baseline = library_name(task, dtype) if cublas and isinstance(task, BuiltIn) else ""
    if baseline and baseline not in launchers:
        for_gpu[baseline] = library
    found = times_of(for_gpu, task, shapes, dtype, predict, untried) if for_gpu else Found()
    failed = {(name, shape): reason for name, reason in failures.items() for shape in shapes}
    found.reasons = failed | found.reasons
    times = on_cpu | {row: (reason.kind, ()) for row, reason in failed.items()} | found.times

    work = {shape: task.work(shape, dtype) for shape in shapes}

    def timing(row: Row, time: Time) -> Timing:
        (name, shape), (origin, seconds) = row, time
        return Timing(name, shape, origin, work[shape], *seconds).about(versions.get(name, ()))

    order = [(name, shape) for name in {**launchers, **for_gpu} for shape in shapes]
    return Timings(
        rows=tuple(timing(row, times[row]) for row in order if row in times),
        unit="GB/s" if not task.flops else "GOP/s" if dtype.kind in "biu" else "GFLOP/s",
        baseline=baseline,
        notes=_notes(found, untried),
        dtype=dtype.name,
        beside=tuple(timing(row, time) for row, time in found.beside),
        reasons=found.reasons,
        predictions=found.predictions,
        explainer=functools.partial(_explain, for_gpu, found, task, dtype),
    )
