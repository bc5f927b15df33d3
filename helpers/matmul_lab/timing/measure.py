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
from ..gemm import speeds
from ..launch.arrays import DeviceArray, as_buffer, empty, to_device
from ..launch.preflight import unchecked
from ..results.timings import NEEDS_ANOTHER_GPU, Reason, Untimed
from ..runtime.memory import Array, Buffer, Shape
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


def _round_trip(launcher: Launcher, trial: Trial, inputs: Sequence[Any], added: list[Any]) -> None:
    arguments: list[Any] = [a if np.isscalar(a) else to_device(a) for a in inputs] + added
    launcher(*arguments)
    for place in trial.problem.outputs:
        arguments[place].get()


def _restorer(arrays: list[Any]) -> clock.Work:
    """What puts these arrays, NumPy's or CuPy's, back as they are now.

    A second run in place would be other work: a sort would find its data sorted.
    """
    originals = [array.copy() for array in arrays]

    def restore() -> None:
        for array, original in zip(arrays, originals, strict=True):
            array[...] = original

    return restore


def _exact(a: DeviceArray, b: DeviceArray, shape: Shape) -> DeviceArray:
    """The result for small whole numbers. Halves are worked out in float32, and rounded once."""
    wide = np.dtype(np.float32) if a.dtype == np.float16 else a.dtype
    x, y = (DeviceArray(as_buffer(array).array.astype(wide, copy=False)) for array in (a, b))
    result = empty(shape, wide)
    library(x, y, result)
    return DeviceArray(as_buffer(result).array.astype(a.dtype, copy=False))


class _Data(NamedTuple):
    """What the launchers of one size are checked on, and then timed on."""

    checked: Callable[[], tuple[list[Any], list[Buffer]]]  # arguments, and the outputs among them
    is_right: Callable[[list[Buffer]], bool]
    timed: Callable[[], list[Any]]


def _made_on_gpu(gpu: Gpu, trial: Trial) -> _Data:
    """A product at full size would keep NumPy busy, so the library gives the exact result."""
    shapes = trial.problem.array_shapes(trial.shape)
    a, b = _inputs(gpu, shapes, trial.dtype, WHOLE)
    expected = as_buffer(_exact(a, b, shapes[2])).array

    def checked() -> tuple[list[Any], list[Buffer]]:
        (out,) = trial.device_outputs()
        return [a, b, out], [as_buffer(out)]

    return _Data(
        checked,
        lambda outputs: bool(gpu.cupy.array_equal(outputs[0].array, expected)),
        # Small whole numbers would run faster.
        lambda: [*_inputs(gpu, shapes, trial.dtype, RANDOM), *trial.device_outputs()],
    )


def _made_on_host(trial: Trial) -> _Data:
    inputs = trial.inputs()
    return _Data(
        lambda: trial.device_arguments(inputs),
        lambda outputs: not trial.judge(*inputs, *(out.read() for out in outputs)),
        lambda: trial.device_arguments(inputs)[0],
    )


def _failure(launcher: Launcher, data: _Data, trial: Trial) -> Reason | None:
    """Run it once, which is also the warm-up."""
    (arguments, outputs), where = data.checked(), trial.problem.describe(trial.shape)
    try:
        launcher(*arguments)
    except MayNotEnd as error:
        return Reason(Untimed.NOT_CHECKED, str(error))
    except Unsupported as error:
        return Reason(NEEDS_ANOTHER_GPU, str(error))
    except (KernelFault, LaunchError) as error:
        return reason_from(error, where=where)
    if data.is_right(outputs):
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
        arguments = data.timed()
        restore = _restorer([as_buffer(arguments[place]).array for place in task.updated])
    right = {name: launcher for name, launcher in launchers.items() if name not in reasons}
    resident = {n: f for n, f in right.items() if not isinstance(f, WithCopies)}
    works = [functools.partial(launcher, *arguments) for launcher in resident.values()]
    with unchecked():
        durations = clock.events(gpu, works, restore if task.updated else None)
        times = dict(zip(resident, durations, strict=True))
        restore()
        for name in right.keys() - resident:
            inputs = [a if np.isscalar(a) else a.get() for a in arguments[: task.arity]]
            trip = functools.partial(
                _round_trip, right[name], trial, inputs, arguments[task.arity :]
            )
            trip()
            times[name] = clock.wall_clock(trip)
    for name, duration in times.items():
        if why := too_fast(duration.median, speeds.of_gpu(gpu), task, shape, dtype):
            reasons[name] = why
    return {name: time for name, time in times.items() if name not in reasons}, reasons


def on_cpu(function: OnCpu, task: Operation, shape: Shape, dtype: np.dtype[Any]) -> Duration | None:
    """The time of a CPU function, or None if its result is wrong."""
    trial = Trial(task, shape, dtype, RANDOM)
    arguments, outputs = trial.host_arguments(inputs := trial.inputs())
    restore = _restorer([arguments[place] for place in task.updated])
    function(*arguments)  # also the warm-up, which is when Numba compiles
    if trial.judge(*inputs, *(out.array for out in outputs)):
        return None
    return clock.wall_clock(functools.partial(function, *arguments), restore)
