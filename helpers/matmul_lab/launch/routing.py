"""Send a launch where it is to run, and bring its arrays along."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np

from ..device import Buffer, Device, Launch
from ..errors import LaunchError
from ..simulator.run import allocate, require_room
from . import devices
from .arrays import DeviceArray, buffer_of, download

Handler = Callable[[Launch], None]
_handler: ContextVar[Handler | None] = ContextVar("handler", default=None)


@contextlib.contextmanager
def diverted(handler: Handler) -> Iterator[None]:
    """Give the launches inside this block to `handler`, in place of the device."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def _copy_to(device: Device, buffer: Buffer) -> Buffer:
    if isinstance(buffer, np.ndarray):
        return device.upload(buffer)
    copy = allocate(buffer.shape, buffer.dtype, start=buffer.data.ptr)  # misaligned just as it was
    copy[...] = download(buffer)
    return copy


def _copy_back(name: str, copy: Buffer, original: Buffer) -> None:
    result = copy if isinstance(copy, np.ndarray) else download(copy)
    if not isinstance(original, np.ndarray):
        original.set(result)
    elif original.flags.writeable:
        original[...] = result
    elif result.tobytes() != original.tobytes():
        raise LaunchError(f"The kernel wrote to `{name}`, which is a read-only array.")


def run_on(device: Device, launch: Launch, run: Handler) -> None:
    """Call `run` with buffers that the device can reach, copying others there and back."""
    args, visitors = list(launch.args), {}
    for i, (parameter, arg) in enumerate(zip(launch.program.parameters, args, strict=True)):
        if parameter.is_array:
            args[i] = buffer = buffer_of(arg) if isinstance(arg, DeviceArray) else arg
            if isinstance(arg, np.ndarray) or isinstance(buffer, np.ndarray) == device.is_gpu:
                visitors[i] = buffer
    if not visitors:
        run(Launch(launch.program, launch.grid, launch.block, launch.shared_bytes, tuple(args)))
        return
    if not device.is_gpu:
        require_room(sum({id(buffer): buffer.nbytes for buffer in visitors.values()}.values()))
    parameters = launch.program.parameters
    hosts = {i: buffer for i, buffer in visitors.items() if isinstance(buffer, np.ndarray)}
    for (i, a), (j, b) in itertools.combinations(hosts.items(), 2):
        both_const = parameters[i].is_const and parameters[j].is_const
        if a is not b and not both_const and np.may_share_memory(a, b):
            names = f"`{parameters[i].name}` and `{parameters[j].name}`"
            raise LaunchError(f"{names} are overlapping views of one array. Pass a copy of one.")
    copies: dict[int, Any] = {}
    for i, buffer in visitors.items():
        if id(buffer) not in copies:
            copies[id(buffer)] = _copy_to(device, buffer)
        args[i] = copies[id(buffer)]
    run(replace(launch, args=tuple(args)))
    for i, buffer in visitors.items():
        if not parameters[i].is_const:
            _copy_back(parameters[i].name, args[i], buffer)


def dispatch(launch: Launch) -> None:
    if handler := _handler.get():
        handler(launch)
    else:
        device = devices.current()
        run_on(device, launch, device.run)
