"""Errors, the device's properties, and the calls that mark a program's start and end."""

import functools

import numpy as np

from ...devices.simulator import MOST_BYTES
from ...errors import Unsupported
from ...launch.extents import LIMITS
from ...runtime.specs import DEFAULT_SHARED_BYTES, H100, MOST_THREADS, T4, WARP, GpuSpec
from .. import lacking
from ..context import Context, call, signed
from ..heap import Space
from ..modules import Function, Variable, specialization
from ..report import Code, Failure, Mistake
from ..sources import Unit
from .memory import release, report_leaks

# By the numbers of cudaDeviceAttr: the clocks of the cores and of the memory, in kHz, the bus's
# width, the copy engines, and float32's rate over float64's. An H100 has clusters and tensor maps.
_OF_MODEL = {
    T4: {13: 1_590_000, 36: 5_001_000, 37: 256, 40: 2, 87: 32},
    H100: {13: 1_980_000, 36: 2_619_000, 37: 5120, 40: 3, 87: 2, 120: 1, 127: 1},
}


@functools.cache
def _simulated(spec: GpuSpec) -> dict[int, int]:
    """By the same numbers. Any other is 0."""
    return _OF_MODEL[spec] | {
        1: MOST_THREADS,
        **dict(enumerate((*LIMITS["block"], *LIMITS["grid"]), 2)),
        8: DEFAULT_SHARED_BYTES,
        9: 1 << 16,  # bytes of constant memory
        10: WARP,
        11: 2**31 - 1,  # the largest pitch
        **dict.fromkeys((12, 82), spec.registers),
        **dict.fromkeys((14, 30), 512),  # bytes, on which an allocation starts
        16: spec.multiprocessors,
        38: spec.l2_bytes,
        39: spec.warps * WARP,
        51: 32,
        75: spec.arch // 10,
        76: spec.arch % 10,
        81: spec.shared_bytes,
        97: spec.block_shared_bytes,
        106: spec.blocks,
        111: spec.reserved_shared_bytes,
        # It can overlap copies, map the host's memory, run and rank streams, manage memory, and
        # make cooperative launches.
        **dict.fromkeys((15, 19, 31, 41, 78, 79, 80, 83, 89, 90, 95, 99), 1),
    }


def _text(c: Context, address: int, length: int) -> str:
    return c.channel.read(address, length).tobytes().decode(errors="replace")


@call
def hello(c: Context, base: int, stack: int) -> None:
    c.lines.base, c.stack = base, stack


@call
def enrol_unit(c: Context, *text: int) -> None:
    c.report.sources.add(Unit.unpack(_text(c, *text)))


@call
def lacks(c: Context, *what: int) -> None:
    raise Unsupported(lacking.refusal(_text(c, *what)))


@call
def enrol_kernel(c: Context, unit: int, handle: int, stub: int, name: int, length: int) -> None:
    function = Function(unit, specialization(_text(c, name, length)))
    c.modules.functions |= dict.fromkeys(filter(None, (handle, stub)), function)


@call
def enrol_variable(
    c: Context, unit: int, address: int, size: int, is_managed: int, *name: int
) -> None:
    c.modules.variables.append(Variable(unit, _text(c, *name), address, size, bool(is_managed)))


@call
def start(c: Context) -> None:
    """`main` begins, so every kernel and variable is known."""
    c.modules.has_started = True
    for module in c.modules.compile_all():
        if module.warnings:
            c.report.caveats[f"The compiler warns:\n{module.warnings}"] = None


@call
def exit(c: Context) -> None:
    if c.unprinted:
        text = (
            "What this kernel printed never appears, because the program ends without waiting for "
            "it. Call cudaDeviceSynchronize() after the launch."
        )
        c.report.warning(Mistake.LOST_OUTPUT, c.unprinted[0][0], text)
    report_leaks(c)


@call
def hint(c: Context) -> None:
    pass


@call
def peek_at_last_error(c: Context) -> Code:
    if c.last_error:
        c.noticed_launches |= c.failed_launches.keys()
    return c.last_error


@call
def get_last_error(c: Context) -> Code:
    code, c.last_error = peek_at_last_error(c), Code.SUCCESS
    return code


@call
def device_synchronize(c: Context) -> None:
    c.wait_for()


@call
def device_reset(c: Context) -> None:
    c.wait_for()
    for block in [block for block in c.heap if not block.is_variable]:
        release(c, block)
    c.timeline.reset()
    c.registered.clear()


@call
def set_device(c: Context, device: int) -> None:
    if signed(device):
        raise Failure(Code.INVALID_DEVICE)


@call
def device_name(c: Context, result: int, device: int) -> None:
    set_device(c, device)
    name = c.gpu.name if c.gpu else f"Matmul Lab simulator ({c.modules.simulated_gpu.name})"
    c.heap.put(result, name.encode())


@call
def device_attribute(c: Context, result: int, attribute: int, device: int) -> None:
    set_device(c, device)
    value = (
        c.gpu.attribute(attribute)
        if c.gpu
        else _simulated(c.modules.simulated_gpu).get(attribute, 0)
    )
    c.heap.put(result, np.int32(value))


@call
def memory_info(c: Context, free: int, total: int) -> None:
    sizes = (MOST_BYTES - c.heap.taken(Space.DEVICE, Space.MANAGED), MOST_BYTES)
    sizes = c.gpu.cupy.cuda.runtime.memGetInfo() if c.gpu else sizes
    for result, size in zip((free, total), sizes, strict=True):
        c.heap.put(result, np.uint64(size))
