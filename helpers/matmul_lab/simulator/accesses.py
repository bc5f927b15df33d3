"""The instructions that touch memory: loads, stores and atomics."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..device import Array
from .events import Access, Mask, at, first, pick
from .machine import Batch, Step
from .memory import WINDOW, Region, shorten, widen
from .ptx import Instruction
from .values import I64, TYPES, U64, Type, reader, uniform

Target = tuple[Region, Array, Mask]  # a region, each thread's offset in it, and who goes there


def _fits(region: Region, offset: Array, width: int) -> bool:
    """Whether every offset is inside the region and aligned. Seen unsigned, -1 is huge."""
    if int(offset.view(U64).max()) + width > region.size:
        return False
    lowest_bits = offset + region.start if region.start % width else offset
    return not np.bitwise_or.reduce(lowest_bits, axis=None) & width - 1


def _sort_out(
    batch: Batch, each: Instruction, kind: str, address: Array, width: int
) -> Iterator[Target]:
    """The slow way: split the threads by region, and stop those that break a rule."""
    address = np.broadcast_to(address, batch.shape)
    windows = address >> WINDOW
    known = np.isin(windows, list(batch.run.memory.regions))
    if (lost := batch.active & ~known).any():
        batch.report("out-of-bounds", "wild", each.line, lost, verb=kind)
    for number in np.unique(windows[batch.active & known]):
        region = batch.run.memory.regions[number]
        here, offset = batch.active & (windows == number), address - region.address
        outside = here & ((offset < 0) | (offset + width > region.size))
        crooked = here & (address % width != 0)
        for fault, who in (("misaligned", crooked), ("out-of-bounds", outside & ~crooked)):
            if who.any():
                facts = {"verb": kind, "offset": at(offset, first(who)), "width": width}
                batch.report(fault, "address", each.line, who, region, caller=each.caller, **facts)
        if (good := here & ~outside & ~crooked).any():
            yield region, np.where(good, offset, 0), good


def _locator(each: Instruction, kind: str, width: int) -> Callable[[Batch], list[Target]]:
    """A function that finds where the running threads' addresses lead."""
    read, is_shared = reader(each.args[0], I64), "shared" in each.mods

    def locate(batch: Batch) -> list[Target]:
        base, extra, mask = read(batch.registers), each.offset, batch.mask
        if is_shared:
            base, extra = widen(base + extra), 0
        leader = at(base, (0, 0) if mask is None else first(mask)) + extra
        if region := batch.run.memory.regions.get(leader >> WINDOW):
            offset = base + (extra - region.address)
            if _fits(region, offset, width):
                return [(region, offset, mask)]
            if mask is not None:  # threads that sit this out may hold any address
                offset = np.where(mask, offset, leader - region.address)
                if _fits(region, offset, width):
                    return [(region, offset, mask)]
        return list(_sort_out(batch, each, kind, base + extra, width))

    return locate


def _tell(
    batch: Batch, each: Instruction, kind: str, target: Target, width: int, values: list[Array]
) -> None:
    if batch.run.watchers:
        region, offset, mask = target
        access = Access(each, kind, region, offset, width, mask, batch.tick(), tuple(values))
        for watcher in batch.run.watchers:
            watcher.access(batch, access)


def load(each: Instruction) -> Step:
    dtype, count = TYPES[each.mods[-1]], len(each.results)
    size, width = dtype.itemsize, dtype.itemsize * count
    locate = _locator(each, "read", width)

    def step(batch: Batch) -> None:
        results = [uniform(0, dtype)] * count  # what a faulty access gets
        for target in locate(batch):
            region, offset, mask = target
            values = [
                region.gather(offset + i * size if i else offset, dtype, batch.shape)
                for i in range(count)
            ]
            _tell(batch, each, "read", target, width, values)
            if mask is not batch.mask and mask is not None:
                values = [np.where(mask, *pair) for pair in zip(values, results, strict=True)]
            results = values
        for name, value in zip(each.results, results, strict=True):
            batch.write(name, value)

    return step


def _indices(batch: Batch, target: Target, dtype: Type) -> Array:
    """The element of `region.view(dtype)` for each thread that takes part, in thread order."""
    region, offset, mask = target
    region.will_change()
    return pick(region.positions(offset, batch.shape), mask, batch.shape) // dtype.itemsize


def store(each: Instruction) -> Step:
    dtype = TYPES[each.mods[-1]]
    readers = [reader(arg, dtype) for arg in each.args[1:]]
    width = dtype.itemsize * len(readers)
    locate = _locator(each, "write", width)

    def step(batch: Batch) -> None:
        values = [read(batch.registers) for read in readers]
        for target in locate(batch):
            _tell(batch, each, "write", target, width, values)
            indices, view = _indices(batch, target, dtype), target[0].view(dtype)
            for i, value in enumerate(values):
                view[indices + i] = pick(value, target[2], batch.shape)

    return step


_UPDATES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, top: np.where(old >= top, 0, old + 1),
    "dec": lambda old, top: np.where((old == 0) | (old > top), top, old - 1),
}


def _rounds(indices: Array) -> list[Array]:
    """Split the threads into groups in which no two have the same address, keeping their order."""
    order = np.argsort(indices, kind="stable")
    place_in_queue = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    by_place = order[np.argsort(place_in_queue, kind="stable")]
    return np.split(by_place, np.cumsum(np.bincount(place_in_queue))[:-1])


def atomic(each: Instruction) -> Step:
    dtype = TYPES[each.mods[-1]]
    update = _UPDATES[next((mod for mod in each.mods if mod in _UPDATES), "")]
    readers = [reader(arg, dtype) for arg in each.args[1:]]
    locate = _locator(each, "atomic", dtype.itemsize)

    def step(batch: Batch) -> None:
        result = np.zeros(batch.shape, dtype)
        for target in locate(batch):
            region, offset, mask = target
            before = [] if "exch" in each.mods else [region.gather(offset, dtype, batch.shape)]
            _tell(batch, each, "atomic", target, dtype.itemsize, before)
            indices, view = _indices(batch, target, dtype), region.view(dtype)
            operands = [pick(read(batch.registers), mask, batch.shape) for read in readers]
            if not each.results and isinstance(update, np.ufunc):
                update.at(view, indices, *operands)
                continue
            old = np.empty(len(indices), dtype)
            for who in _rounds(indices):
                old[who] = view[indices[who]]
                view[indices[who]] = update(old[who], *(operand[who] for operand in operands))
            result[batch.spread(mask)] = old
        for name in each.results:
            batch.write(name, result)

    return step


def convert_address(each: Instruction) -> Step:
    """`cvta` converts to or from an ordinary address. Only shared ones differ here."""
    read = reader(each.args[0], I64)
    convert = (shorten if "to" in each.mods else widen) if "shared" in each.mods else np.asarray
    return lambda batch: batch.write(each.results[0], convert(read(batch.registers)))


def in_space(batch: Batch, address: Array, space: str) -> Array:
    """Which addresses belong to this kind of memory."""
    return np.isin(address >> WINDOW, [each.number for each in batch.run.memory.in_space(space)])


def test_space(each: Instruction) -> Step:
    read, space = reader(each.args[0], I64), each.mods[0]
    return lambda batch: batch.write(each.results[0], in_space(batch, read(batch.registers), space))
