"""cudaMalloc and cudaFree, and their kin."""

import struct

import numpy as np

from ...display.numerals import counted
from ...errors import Unsupported
from ..context import Context, call
from ..heap import NAMELESS, Block, Space
from ..registered import Registered
from ..report import Code, Failure, Mistake

_PITCH = 512  # bytes, of which a pitched row is a multiple
CALLS_OF = {  # that allocate and that free each kind
    Space.DEVICE: ("cudaMalloc", "cudaFree"),
    Space.MANAGED: ("cudaMallocManaged", "cudaFree"),
    Space.PINNED: ("cudaMallocHost", "cudaFreeHost"),
}


@call
def allocate(c: Context, result: int, size: int, space: int) -> None:
    c.heap.put(result, np.uint64(0))  # a bad pointer shows before anything is allocated
    name = c.report.name_allocated_at(c.place) or NAMELESS
    try:
        address = c.heap.allocate(size, Space(space), name, c.place).address if size else 0
    except Failure:
        cause = " A size that large is usually a negative `int` that has overflowed." * (size >> 63)
        text = f"This asks for {size:,} bytes, which the device does not have, so it fails.{cause}"
        c.report.warning(Mistake.OUT_OF_MEMORY, c.place, text)
        raise
    c.heap.put(result, np.uint64(address))


@call
def allocate_pitched(c: Context, result: int, pitch: int, width: int, height: int) -> None:
    row = width + -width % _PITCH
    allocate(c, result, row * height, Space.DEVICE)
    c.heap.put(pitch, np.uint64(row))


def _freeable(c: Context, address: int, name: str) -> Block:
    block = c.heap.at(address)
    if block and block.freed_at:
        c.report_freed(block, "This frees")
        raise Failure(Code.INVALID_VALUE)
    if not block or block.is_variable:
        raise c.refuse(
            Code.INVALID_VALUE,
            f"{name} is given a pointer that CUDA did not allocate.",
            "give memory from `malloc` to `free`, and from `new[]` to `delete[]`.",
        )
    made_by, freed_by = CALLS_OF[block.space]
    if freed_by != name:
        what = f"{name} is given {c.described(block)} by {made_by}."
        raise c.refuse(Code.INVALID_VALUE, what, f"use {freed_by}.")
    if address != block.address:
        raise c.refuse(
            Code.INVALID_VALUE,
            f"This pointer is {counted(address - block.address, 'byte')} into "
            f"{c.described(block)}.",
            f"keep the pointer that {made_by} gave, and free that.",
        )
    return block


def release(c: Context, block: Block) -> None:
    pending = c.timeline.pending
    c.timeline.pending = {key: a for key, a in pending.items() if a.block is not block}
    c.guard()
    c.repeats.before_freeing(block)
    _check_downloads(c, block)
    c.heap.free(block, c.place)


def _free(c: Context, address: int, name: str) -> None:
    if address:
        block = _freeable(c, address, name)
        c.wait_for()
        release(c, block)


@call
def free(c: Context, address: int) -> None:
    _free(c, address, "cudaFree")


@call
def free_host(c: Context, address: int) -> None:
    _free(c, address, "cudaFreeHost")


@call
def free_async(c: Context, address: int, stream: int) -> None:
    c.stream(stream)
    if address:
        release(c, _freeable(c, address, "cudaFree"))


@call
def host_register(c: Context, address: int, size: int) -> None:
    if not (address and size) or c.heap.at(address):
        what = "cudaHostRegister is given no memory, or memory that CUDA itself allocated."
        raise c.refuse(Code.INVALID_VALUE, what, "pass an array from `malloc` or `new`.")
    if any(r.address < address + size and address < r.address + r.size for r in c.registered):
        raise c.refuse(Code.ALREADY_REGISTERED, "This is registered already.", "register it once.")
    block = Registered(address, size, Space.PINNED, NAMELESS, c.place, channel=c.channel)
    c.registered.append(block)


@call
def host_unregister(c: Context, address: int) -> None:
    if not (block := c.registered_at(address)) or block.address != address:
        cure = "pass the pointer that cudaHostRegister was given."
        raise c.refuse(Code.NOT_REGISTERED, "This pointer is not registered.", cure)
    c.wait_for()
    c.registered.remove(block)


@call
def mapped_pointer(c: Context, result: int, address: int) -> None:
    if not (block := c.heap.at(address)) or block.mirror is None:
        raise Unsupported("only memory from cudaHostAlloc can be mapped for the device here.")
    c.heap.put(result, np.uint64(address))


@call
def pointer_attributes(c: Context, result: int, address: int) -> None:
    block = found if (found := c.heap.at(address)) and found.held else c.registered_at(address)
    on_host = 0 if block and block.space is Space.DEVICE else address
    fields = (block.space, 0, address, on_host) if block else (0, -2, 0, on_host)
    c.heap.put(result, struct.pack("iiQQ", *fields))


def _check_downloads(c: Context, block: Block) -> None:
    """Only at its end is it known that no later copy fetches the rest of a result."""
    if block.overwritten_at and not block.downloads:
        words = (
            f"This copy overwrites {c.described(block)}, before anything has read what the launch "
            f"on {c.report.where(block.written_by)} wrote there. Nothing uses it afterwards.",
            "the kernel's result is lost, and the host's array is left as it was.",
            "to fetch a result, put the host's array first and the device's second, and label the "
            "copy cudaMemcpyDeviceToHost.",
        )
        c.report.fault(Mistake.WRONG_DIRECTION, block.overwritten_at, words, block.written_by)
    if [*block.downloads.values()] != [{(0, block.elements)}] or block.elements <= 8:
        return
    place = next(iter(block.downloads))
    if "sizeof" not in c.report.sources.code(place):
        words = (
            f"This copies {counted(block.elements, 'byte')} of {c.described(block)}. That is its "
            f"number of elements: it has {block.size:,} bytes, and the rest are never copied back.",
            "cudaMemcpy counts bytes, so most of the result stays on the device.",
            "multiply the count by the size of one element, as in `n * sizeof(float)`.",
        )
        c.report.fault(Mistake.SIZE_IN_ELEMENTS, place, words, block.place)


def report_leaks(c: Context) -> None:
    leaks = [block for block in c.heap if not block.is_variable]
    for block in leaks:
        _check_downloads(c, block)
    if leaks and not c.report.faults and not c.sticky_error:
        leaks.sort(key=lambda block: block.place)
        names = list(dict.fromkeys(b.name if b.name != NAMELESS else c.described(b) for b in leaks))
        listed = ", ".join(names[:6] + ["and more"] * bool(names[6:]))
        text = (
            f"{counted(sum(block.size for block in leaks), 'byte is', 'bytes are')} never freed: "
            f"{listed}. The end of a program frees everything, but a function that leaks runs out "
            "of memory in a loop."
        )
        c.report.warning(Mistake.LEAK, leaks[0].place, text)
