"""Check, and then time, some contenders at one size."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checking.dry_runs import Launcher
from ..checking.operations import RANDOM, Operation
from ..checking.problems import WHOLE, BuiltIn, OnCpu, numbers
from ..checking.trials import Trial
from ..devices.driver import explained
from ..devices.gpu import Gpu
from ..errors import KernelFault, LaunchError, MayNotEnd, Unsupported
from ..ladder import speeds
from ..launch.arrays import DeviceArray, as_buffer, empty, to_device
from ..launch.preflight import unchecked
from ..results.timings import NEEDS_ANOTHER_GPU, Reason, Untimed
from ..runtime.memory import Array, Shape
from . import clock
from .clock import Duration
from .contenders import WithCopies, library
from .limits import too_fast
from .vetting import reason_from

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


def _round_trip(launcher: Launcher, inputs: Sequence[Array], out: DeviceArray) -> None:
    launcher(*map(to_device, inputs), out)
    out.get()


def _exact(a: DeviceArray, b: DeviceArray, shape: Shape) -> DeviceArray:
    """The result for small whole numbers. Halves are worked out in float32, and rounded once."""
    wide = np.dtype(np.float32) if a.dtype == np.float16 else a.dtype
    x, y = (DeviceArray(as_buffer(array).array.astype(wide, copy=False)) for array in (a, b))
    result = empty(shape, wide)
    library(x, y, result)
    return DeviceArray(as_buffer(result).array.astype(a.dtype, copy=False))


class _Data(NamedTuple):
    """What the launchers of one size are checked on, and then timed on."""

    checked: list[DeviceArray]
    is_right: Callable[[DeviceArray], bool]
    timed: Callable[[], list[DeviceArray]]


def _made_on_gpu(gpu: Gpu, trial: Trial) -> _Data:
    """A product at full size would keep NumPy busy, so the library gives the exact result."""
    shapes = trial.problem.array_shapes(trial.shape)
    a, b = _inputs(gpu, shapes, trial.dtype, WHOLE)
    expected = as_buffer(_exact(a, b, shapes[2])).array
    return _Data(
        [a, b],
        lambda out: bool(gpu.cupy.array_equal(as_buffer(out).array, expected)),
        lambda: _inputs(gpu, shapes, trial.dtype, RANDOM),  # small whole numbers would run faster
    )


def _made_on_host(trial: Trial) -> _Data:
    inputs = trial.inputs()
    return _Data(
        [*map(to_device, inputs)],
        lambda out: not trial.judge(*inputs, out.get()),
        lambda: [*map(to_device, inputs)],
    )


def _failure(launcher: Launcher, data: _Data, trial: Trial) -> Reason | None:
    """Run it once, which is also the warm-up."""
    out, where = trial.device_output(), trial.problem.describe(trial.shape)
    try:
        launcher(*data.checked, out)
    except MayNotEnd as error:
        return Reason(Untimed.NOT_CHECKED, str(error))
    except Unsupported as error:
        return Reason(NEEDS_ANOTHER_GPU, str(error))
    except (KernelFault, LaunchError) as error:
        return reason_from(error, where=where)
    if data.is_right(out):
        return None
    return Reason(Untimed.WRONG, f"Its result on the GPU is wrong at {where}.")


def on_gpu(
    gpu: Gpu, launchers: Mapping[str, Launcher], task: Operation, shape: Shape, dtype: np.dtype[Any]
) -> tuple[dict[str, Duration], dict[str, Reason]]:
    """The times of the launchers that are right at this size, and why the rest have none."""
    trial = Trial(task, shape, dtype, RANDOM)
    with explained():
        data = _made_on_gpu(gpu, trial) if isinstance(task, BuiltIn) else _made_on_host(trial)
        reasons = {n: why for n, f in launchers.items() if (why := _failure(f, data, trial))}
        inputs, out = data.timed(), trial.device_output()
    right = {name: launcher for name, launcher in launchers.items() if name not in reasons}
    resident = {n: f for n, f in right.items() if not isinstance(f, WithCopies)}
    works = [functools.partial(launcher, *inputs, out) for launcher in resident.values()]
    with unchecked():
        times = dict(zip(resident, clock.events(gpu, works), strict=True))
        for name in right.keys() - resident:
            trip = functools.partial(_round_trip, right[name], [a.get() for a in inputs], out)
            trip()
            times[name] = clock.wall_clock(trip)
    for name, duration in times.items():
        if why := too_fast(duration.median, speeds.of_gpu(gpu), task, shape, dtype):
            reasons[name] = why
    return {name: time for name, time in times.items() if name not in reasons}, reasons


def on_cpu(function: OnCpu, task: Operation, shape: Shape, dtype: np.dtype[Any]) -> Duration | None:
    """The time of a CPU function, or None if its result is wrong."""
    trial = Trial(task, shape, dtype, RANDOM)
    arrays = [*trial.inputs(), trial.host_output().array]
    function(*arrays)  # also the warm-up, which is when Numba compiles
    if trial.judge(*arrays):
        return None
    return clock.wall_clock(functools.partial(function, *arrays))
