"""Send a launch where it is to run, and bring its arrays along."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..compiler.architectures import HOPPER
from ..devices.simulator.run import allocate, require_room
from ..errors import LaunchError, Unsupported
from ..runtime.launch import Buffer, Device, Launch
from . import devices
from .arrays import DeviceArray, Placeholder, buffer_of, download
from .devices import Handler


@contextlib.contextmanager
def diverted(handler: Handler) -> Iterator[None]:
    """Give the launches inside this block to `handler`, in place of the device."""
    token = devices.diversion.set(handler)
    try:
        yield
    finally:
        devices.diversion.reset(token)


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


def _refuse_hopper(launch: Launch) -> None:
    """The simulator has neither clusters nor TMA."""
    program = launch.program
    has_maps = any(parameter.is_tensor_map for parameter in program.parameters)
    if has_maps or program.needs.number >= HOPPER.number:
        needs = program.needs if program.needs.number >= HOPPER.number else HOPPER
        raise Unsupported(
            f"`{program.name}` needs sm_{needs}, a GPU such as {needs.example}. The simulator "
            "cannot run Hopper's instructions or tensor maps."
        )


def _require_on_gpu(matrix: Any) -> None:
    if isinstance(matrix, DeviceArray) and isinstance(buffer_of(matrix), (np.ndarray, Placeholder)):
        raise LaunchError("The matrix of this tensor map is not on the GPU. Use lab.to_device.")


def run_on(device: Device, launch: Launch, run: Handler) -> None:
    """Call `run` with buffers that the device can reach, copying others there and back."""
    if not device.is_gpu:
        _refuse_hopper(launch)
    args, visitors = list(launch.args), {}
    for i, parameter in enumerate(launch.program.parameters):
        if parameter.is_array:
            if isinstance(buffer := args[i], DeviceArray):
                args[i] = buffer = buffer_of(buffer)
                if isinstance(buffer, np.ndarray) == device.is_gpu:
                    visitors[i] = buffer
            elif not device.is_gpu or isinstance(buffer, np.ndarray):
                visitors[i] = buffer
        elif parameter.is_tensor_map:
            _require_on_gpu(args[i].matrix)
    launch = Launch(launch.program, launch.grid, launch.block, launch.shared_bytes, tuple(args))
    if visitors:
        _run_on_copies(device, launch, run, visitors)
    else:
        run(launch)


def _run_on_copies(
    device: Device, launch: Launch, run: Handler, visitors: dict[int, Buffer]
) -> None:
    """`visitors` are the buffers that lie out of the device's reach, by their position."""
    if not device.is_gpu:
        require_room(sum({id(buffer): buffer.nbytes for buffer in visitors.values()}.values()))
    args, parameters = list(launch.args), launch.program.parameters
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
    if handler := devices.diversion.get():
        handler(launch)
    else:
        device = devices.current()
        run_on(device, launch, device.run)
