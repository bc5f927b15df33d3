"""`lab.benchmark`: time launchers beside cuBLAS, or show what a GPU recorded for them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from ..checking.check import require_launcher
from ..checking.problems import OnCpu, Problem, Shape, problem
from ..checking.trials import WHOLE, Trial, element_type
from ..display.timings import NOT_MEASURED, WRONG, Timing, Timings
from ..errors import InputError, Unsupported
from ..launch import devices
from ..launch.trace import Trace
from . import measure, recordings
from .clock import Duration
from .contenders import Launcher, key_of, library, library_name

_LARGEST_ON_CPU = 4096**3  # multiplications
_LARGEST_TILE = {3: 128, 2: 256, 1: 1024}  # that a kernel may assume to divide each of so many axes
_Results = dict[
    tuple[str, Shape], tuple[Duration | None, str]
]  # a time and its origin, or why none


def _rehearse(launcher: Launcher, task: Problem, shapes: list[Shape], dtype: np.dtype[Any]) -> str:
    """Why the launcher fails, if it does, when simulated on small shapes with the same edges."""
    unit = _LARGEST_TILE[len(task.axes)]
    for small in sorted({tuple(min(n, unit + n % unit) for n in shape) for shape in shapes}):
        try:
            failure = Trial(task, small, dtype, WHOLE).run(launcher, Trace(quiet=True, count=False))
        except Unsupported:
            return ""
        if failure:
            return f"at {task.describe(small)}: {failure.reason}"
    return ""


def _on_gpu(
    launchers: Mapping[str, Launcher], task: Problem, shapes: list[Shape], dtype: np.dtype[Any]
) -> _Results:
    keys = {(n, s): key_of(f, task, s, dtype) for n, f in launchers.items() for s in shapes}
    gpu, results = devices.gpu(), _Results()
    recording = None if gpu else recordings.best_for(list(keys.values()))
    for shape in shapes:
        times = measure.on_gpu(gpu, launchers, task, shape, dtype) if gpu else {}
        for name in launchers:
            key, what = keys[name, shape], f"{task.name} {dtype} {name} {shape}"
            if gpu and name in times:
                results[name, shape] = times[name], f"measured on {gpu.name}"
                seconds = [float(f"{each:.5g}") for each in astuple(times[name])]
                recordings.note(key, {"what": what, "seconds": seconds})
            elif recording and key and key in recording.entries:
                duration = Duration(*recording.entries[key]["seconds"])
                results[name, shape] = duration, f"recorded on {recording.gpu}"
            else:
                results[name, shape] = None, WRONG if gpu else NOT_MEASURED
                recordings.note(key, {"what": what})
    return results


def benchmark(
    launchers: Mapping[str, Launcher] | Launcher,
    sizes: Iterable[Any] = (512, 1024, 2048, 4096),
    op: str = "matmul",
    dtype: Any = np.float32,
    *,
    cublas: bool = True,
) -> Timings:
    """Time each launcher at each size: n for a square problem, or a shape such as (M, N, K).

    A result is checked before it is timed. With no GPU, the times are labelled recordings.
    """
    if not isinstance(launchers, Mapping):
        launchers = {getattr(launchers, "__name__", "launcher"): launchers}
    launchers = {str(name): launcher for name, launcher in launchers.items()}
    task, dtype = problem(op), element_type(dtype)
    shapes = list(
        dict.fromkeys(map(task.shape_of, sizes if isinstance(sizes, Iterable) else [sizes]))
    )
    if not launchers or not shapes:
        raise InputError("A benchmark needs at least one launcher and one size.")

    results, notes, for_gpu = _Results(), [], {}
    for name, launcher in launchers.items():
        require_launcher(launcher)
        if isinstance(launcher, OnCpu):
            fitting = [s for s in shapes if max(s) <= (launcher.up_to or math.inf)]
            if any(math.prod(shape) > _LARGEST_ON_CPU for shape in fitting):
                raise InputError(f"{name} would take too long above 4096. Give on_cpu an up_to.")
            for shape in fitting:
                duration = measure.on_cpu(launcher, task, shape, dtype)
                results[name, shape] = duration, "measured on this CPU" if duration else WRONG
        elif reason := _rehearse(launcher, task, shapes, dtype):
            results |= {(name, shape): (None, WRONG) for shape in shapes}
            notes.append(f"{name} was not timed. It fails {reason}")
        else:
            for_gpu[name] = launcher
    baseline = library_name(task, dtype) if cublas else ""
    if cublas and baseline not in launchers:
        for_gpu[baseline] = library
    if for_gpu:
        results |= _on_gpu(for_gpu, task, shapes, dtype)

    is_matmul = task.name == "matmul"
    work = {s: 2 * math.prod(s) if is_matmul else task.elements(s) * dtype.itemsize for s in shapes}
    rows = [
        Timing(name, shape, origin, work[shape], *(astuple(duration) if duration else ()))
        for name in dict.fromkeys([*launchers, *for_gpu])
        for (owner, shape), (duration, origin) in results.items()
        if owner == name
    ]
    unit = "GB/s" if not is_matmul else "GFLOP/s" if dtype.kind == "f" else "GOP/s"
    return Timings(tuple(rows), unit, baseline, tuple(notes))
