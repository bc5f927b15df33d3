"""Check, and then time, some contenders at one size."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checking.dry_runs import Launcher
from ..checking.problems import OnCpu, Problem, Shape
from ..checking.trials import RANDOM, WHOLE, Trial, numbers
from ..devices.driver import explained
from ..devices.gpu import Gpu
from ..errors import Unsupported
from ..launch.arrays import DeviceArray, as_buffer, empty, to_device
from ..runtime.memory import Array
from . import clock
from .clock import Duration
from .contenders import WithCopies, library

_STOCK = 4_194_301  # a prime, so that repeating these numbers repeats no row or column


@functools.cache
def _stock(dtype: np.dtype[Any], kind: str) -> Array:
    return numbers(np.random.default_rng(0), (_STOCK,), dtype, kind)


def _inputs(gpu: Gpu, shapes: list[Shape], dtype: np.dtype[Any], kind: str) -> list[DeviceArray]:
    stock = gpu.memory.upload(_stock(dtype, kind)).array
    return [
        DeviceArray(gpu.cupy.ascontiguousarray(gpu.cupy.resize(source, shape)))
        for source, shape in zip((stock, stock[::-1].copy()), shapes[:2], strict=True)
    ]


def _round_trip(launcher: Launcher, a: Array, b: Array, out: DeviceArray) -> None:
    launcher(to_device(a), to_device(b), out)
    out.get()


def _exact(a: DeviceArray, b: DeviceArray, shape: Shape) -> DeviceArray:
    """The result for small whole numbers. Halves are worked out in float32, and rounded once."""
    wide = np.dtype(np.float32) if a.dtype == np.float16 else a.dtype
    x, y = (DeviceArray(as_buffer(array).array.astype(wide, copy=False)) for array in (a, b))
    result = empty(shape, wide)
    library(x, y, result)
    return DeviceArray(as_buffer(result).array.astype(a.dtype, copy=False))


def on_gpu(
    gpu: Gpu, launchers: Mapping[str, Launcher], task: Problem, shape: Shape, dtype: np.dtype[Any]
) -> tuple[dict[str, Duration], dict[str, str]]:
    """The times of the launchers that are exactly right at this size, and why some cannot run."""
    shapes, right, refusals = task.array_shapes(shape), {}, {}
    with explained():
        a, b = _inputs(gpu, shapes, dtype, WHOLE)
        expected = _exact(a, b, shapes[2])
        for name, launcher in launchers.items():
            out = empty(shapes[2], dtype)
            try:
                launcher(a, b, out)  # also the warm-up
            except Unsupported as error:
                refusals[name] = str(error)
                continue
            if gpu.cupy.array_equal(as_buffer(out).array, as_buffer(expected).array):
                right[name] = launcher
        a, b = _inputs(gpu, shapes, dtype, RANDOM)  # small whole numbers would run faster
    resident = {n: f for n, f in right.items() if not isinstance(f, WithCopies)}
    works = [functools.partial(launcher, a, b, expected) for launcher in resident.values()]
    times = dict(zip(resident, clock.events(gpu, works), strict=True))
    for name in right.keys() - resident:
        trip = functools.partial(_round_trip, right[name], a.get(), b.get(), expected)
        trip()
        times[name] = clock.wall_clock(trip)
    return times, refusals


def on_cpu(function: OnCpu, task: Problem, shape: Shape, dtype: np.dtype[Any]) -> Duration | None:
    """The time of a CPU function, or None if its result is wrong."""
    trial = Trial(task, shape, dtype, RANDOM)
    a, b = trial.inputs()
    out_shape = task.array_shapes(shape)[2]
    out = np.full(math.prod(out_shape), np.nan if dtype.kind == "f" else -1, dtype).reshape(
        out_shape
    )
    function(a, b, out)  # also the warm-up, which is when Numba compiles
    if trial.judge(a, b, out):
        return None
    return clock.wall_clock(functools.partial(function, a, b, out))
