"""Check, and then time, some contenders at one size."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checking.problems import OnCpu, Problem, Shape
from ..checking.trials import RANDOM, WHOLE, Trial, numbers
from ..device import Array
from ..gpu import Gpu, explained
from ..launch.arrays import DeviceArray, buffer_of, empty, to_device
from . import clock
from .clock import Duration
from .contenders import Launcher, WithCopies, library

_STOCK = 4_194_301  # a prime, so that repeating these numbers repeats no row or column


@functools.cache
def _stock(dtype: np.dtype[Any], kind: str) -> Array:
    return numbers(np.random.default_rng(0), (_STOCK,), dtype, kind)


def _inputs(gpu: Gpu, shapes: list[Shape], dtype: np.dtype[Any], kind: str) -> list[DeviceArray]:
    stock = gpu.upload(_stock(dtype, kind))
    return [
        DeviceArray(gpu.cupy.ascontiguousarray(gpu.cupy.resize(source, shape)))
        for source, shape in zip((stock, stock[::-1].copy()), shapes[:2], strict=True)
    ]


def _round_trip(launcher: Launcher, a: Array, b: Array, out: DeviceArray) -> None:
    launcher(to_device(a), to_device(b), out)
    out.get()


def on_gpu(
    gpu: Gpu, launchers: Mapping[str, Launcher], task: Problem, shape: Shape, dtype: np.dtype[Any]
) -> dict[str, Duration]:
    """The times of the launchers whose whole result is exactly right at this size."""
    shapes, right = task.array_shapes(shape), {}
    with explained():
        a, b = _inputs(gpu, shapes, dtype, WHOLE)
        expected = empty(shapes[2], dtype)
        library(a, b, expected)
        for name, launcher in launchers.items():
            out = empty(shapes[2], dtype)
            launcher(a, b, out)  # also the warm-up
            if gpu.cupy.array_equal(buffer_of(out), buffer_of(expected)):
                right[name] = launcher
        a, b = _inputs(gpu, shapes, dtype, RANDOM)  # small whole numbers would run faster
    resident = {n: f for n, f in right.items() if not isinstance(f, WithCopies)}
    works = [functools.partial(launcher, a, b, expected) for launcher in resident.values()]
    times = dict(zip(resident, clock.events(gpu, works), strict=True))
    for name in right.keys() - resident:
        trip = functools.partial(_round_trip, right[name], a.get(), b.get(), expected)
        trip()
        times[name] = clock.wall_clock(trip)
    return times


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
