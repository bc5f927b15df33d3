"""`lab.benchmark`: time launchers beside cuBLAS, or show what a GPU recorded for them."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from ..checking.check import require_launcher
from ..checking.dry_runs import Launcher
from ..checking.problems import OnCpu, Problem, Shape, problem
from ..checking.trials import element_type
from ..devices.gpu import Gpu
from ..display.progress import waiting
from ..errors import InputError
from ..launch import devices
from ..results.timings import ON_THIS_CPU, Timing, Timings, Untimed
from . import measure, recordings
from .clock import Duration
from .contenders import key_of, library, library_name
from .recordings import Recording
from .rehearsal import rehearse

_LARGEST_ON_CPU = 4096**3  # multiplications
_Keys = dict[tuple[str, Shape], str]  # of each launcher's recording at each size
_Results = dict[
    tuple[str, Shape], tuple[Duration | None, str]
]  # a time and its origin, or why none


def _recorded(recording: Recording, keys: _Keys) -> _Results:
    origin = f"recorded on {recording.gpu}"
    return {
        row: (Duration(*recording.entries[key]["seconds"]), origin)
        if key and key in recording.entries
        else (None, Untimed.NOT_MEASURED)
        for row, key in keys.items()
    }


def _stand_in(keys: _Keys, refused: Collection[str]) -> Recording | None:
    """The fullest of the recordings that have a launcher which this GPU refused."""
    wanted = {key for (name, _), key in keys.items() if key and name in refused}
    useful = [each for each in recordings.available() if wanted & each.entries.keys()]
    return max(useful, key=lambda each: len(each.entries.keys() & keys.values()), default=None)


def _measured(
    gpu: Gpu, launchers: Mapping[str, Launcher], keys: _Keys, task: Problem, dtype: np.dtype[Any]
) -> tuple[_Results, list[str]]:
    """Live times, or else recorded ones throughout: one plot never mixes two GPUs."""
    results, notes = _Results(), dict[str, str]()
    for shape in dict.fromkeys(shape for _, shape in keys):
        times, refusals = measure.on_gpu(gpu, launchers, task, shape, dtype)
        if refusals and (recording := _stand_in(keys, refusals)):
            why = (
                f"The {gpu.name} cannot run {', '.join(refusals)}, so all the GPU's times here "
                f"are those recorded on {recording.gpu}. {next(iter(refusals.values()))}"
            )
            return _recorded(recording, keys), [why]
        for name in launchers:
            if name in times:
                results[name, shape] = times[name], f"measured on {gpu.name}"
            else:
                results[name, shape] = (
                    None,
                    Untimed.NOT_MEASURED if name in refusals else Untimed.WRONG,
                )
        notes |= {name: f"{name} was not timed. {reason}" for name, reason in refusals.items()}
    return results, list(notes.values())


def _on_gpu(
    launchers: Mapping[str, Launcher], task: Problem, shapes: list[Shape], dtype: np.dtype[Any]
) -> tuple[_Results, list[str]]:
    """The times of GPU launchers, and notes on them. They also go in the journal."""
    keys = {(n, s): key_of(f, task, s, dtype) for s in shapes for n, f in launchers.items()}
    if gpu := devices.gpu():
        results, notes = _measured(gpu, launchers, keys, task, dtype)
    else:
        results, notes = _recorded(recordings.best_for(list(keys.values())), keys), []
    for (name, shape), (duration, origin) in results.items():
        key, what = keys[name, shape], f"{task.name} {dtype} {name} {shape}"
        if duration is None:
            recordings.note(key, {"what": what})
        elif origin.startswith("measured"):
            seconds = [float(f"{each:.5g}") for each in astuple(duration)]
            recordings.note(key, {"what": what, "seconds": seconds})
    return results, notes


@waiting("Timing")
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
    shapes = task.shapes_of(sizes)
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
                results[name, shape] = duration, ON_THIS_CPU if duration else Untimed.WRONG
        elif reason := rehearse(launcher, task, shapes, dtype):
            results |= {(name, shape): (None, Untimed.WRONG) for shape in shapes}
            notes.append(f"{name} was not timed. It fails {reason}")
        else:
            for_gpu[name] = launcher
    baseline = library_name(task, dtype) if cublas else ""
    if cublas and baseline not in launchers:
        for_gpu[baseline] = library
    if for_gpu:
        times, remarks = _on_gpu(for_gpu, task, shapes, dtype)
        results, notes = results | times, notes + remarks

    is_matmul = task.name == "matmul"
    work = {s: 2 * math.prod(s) if is_matmul else task.elements(s) * dtype.itemsize for s in shapes}
    rows = [
        Timing(name, shape, origin, work[shape], *(astuple(duration) if duration else ()))
        for name in dict.fromkeys([*launchers, *for_gpu])
        for (owner, shape), (duration, origin) in results.items()
        if owner == name
    ]
    unit = "GB/s" if not is_matmul else "GFLOP/s" if dtype.kind == "f" else "GOP/s"
    return Timings(tuple(rows), unit, baseline, tuple(notes), dtype.name)
