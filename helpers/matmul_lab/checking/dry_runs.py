"""Find out what a launcher would launch. Nothing runs, and its arrays take no memory."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from ..devices.dry_run import NO_MEMORY, DryRun, NoContents
from ..errors import LaunchError, Unsupported
from ..launch import routing
from ..launch.arrays import DeviceArray
from ..runtime.launch import Launch
from ..runtime.memory import DType, Fill, Shape
from ..runtime.specs import MOST_THREADS, SHARED_BYTES_OF_ANY_GPU
from .operations import Operation

Launcher = Callable[..., Any]
_MOST_LAUNCHES = 10_000  # that are looked at, of a launcher with a loop


def placeholders(task: Operation, shape: Shape, dtype: DType) -> list[Any]:
    """A launcher's arguments: its scalars, and arrays with nothing in them."""
    return [
        DeviceArray(NO_MEMORY.allocate(own, kind, Fill.ANYTHING)) if own else scalar
        for own, kind, scalar in task.layouts(shape, dtype)
    ]


def launches_on(launcher: Launcher, arguments: Sequence[Any]) -> list[Launch]:
    with routing.diverted((device := DryRun()).run):
        launcher(*arguments)
    return device.launches


def dry_run(launcher: Launcher, task: Operation, shape: Shape, dtype: DType) -> list[Launch]:
    return launches_on(launcher, placeholders(task, shape, dtype))


def illegal_launch(launcher: Launcher, task: Operation, shape: Shape, dtype: DType) -> str:
    """Why no GPU would take one of its launches at this shape; "" if none is seen to be so."""
    remaining = iter(range(_MOST_LAUNCHES))

    def vet(launch: Launch) -> None:
        next(remaining)
        launch.require("the largest GPU", 0, SHARED_BYTES_OF_ANY_GPU, MOST_THREADS)

    # Any other error may come of the empty arrays, as when a launcher hands them to CuPy.
    with contextlib.suppress(Exception), routing.diverted(vet):
        try:
            launcher(*placeholders(task, shape, dtype))
        except LaunchError as error:
            if not isinstance(error, NoContents | Unsupported):
                return str(error)
    return ""
