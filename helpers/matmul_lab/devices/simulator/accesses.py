"""The instructions that touch memory: loads, stores and atomics."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...runtime.launch import Array
from .events import Access, Mask, Span, at, first, pick
from .machine import Batch, Step
from .memory import WINDOW, Region, Survey, shorten, widen
from .ptx import Instruction
from .values import I64, TYPES, Type, as_type, reader, uniform

# A region, each thread's offset in it, who goes there, and between which bytes.
Target = tuple[Region, Array, Mask, Span]
_MOST_SURVEYS = 32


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
            yield region, np.where(good, offset, 0), good, (0, region.size)


def _survey(batch: Batch, base: Array, is_shared: bool) -> Survey:
    address, mask = widen(base) if is_shared else as_type(base, I64), batch.mask
    leader = at(address, (0, 0) if mask is None else first(mask))
    if mask is not None and address.size > 1:  # threads that sit this out may hold any address
        address = np.where(mask, address, leader)
    region = batch.run.memory.regions.get(leader >> WINDOW)
    offset = address - (region.address if region else 0)
    bits = int(np.bitwise_or.reduce(address ^ leader, axis=None))
    return Survey(base, mask, region, offset, int(offset.min()), int(offset.max()), bits)


def locate(
    batch: Batch, each: Instruction, kind: str, base: Array, extra: int, width: int
) -> list[Target]:
    """Where the running threads' addresses lead: each is its `base`, plus `extra` bytes."""
    is_shared = "shared" in each.mods
    survey = batch.surveys.get(each.args[0])
    if survey is None or survey.base is not base or survey.mask is not batch.mask:
        if len(batch.surveys) > _MOST_SURVEYS:
            batch.surveys.clear()
        survey = batch.surveys[each.args[0]] = _survey(batch, base, is_shared)
    if survey.region and survey.fits(extra, width):
        span = survey.lowest + extra, survey.highest + extra + width
        return [(survey.region, survey.offset + extra, batch.mask, span)]
    address = as_type(base, I64) + extra
    return list(_sort_out(batch, each, kind, widen(address) if is_shared else address, width))


def _locator(each: Instruction, kind: str, width: int) -> Callable[[Batch], list[Target]]:
    name, read = each.args[0], reader(each.args[0], I64)

    def find(batch: Batch) -> list[Target]:
        base = batch.registers.get(name)  # as it is, so that a survey of it is recognised
        base = read(batch.registers) if base is None else base
        return locate(batch, each, kind, base, each.offset, width)

    return find


def _tell(
    batch: Batch, each: Instruction, kind: str, target: Target, width: int, values: list[Array]
) -> None:
    if batch.run.watchers:
        region, offset, mask, span = target
        access = Access(each, kind, region, offset, width, mask, span, batch.tick(), tuple(values))
        for watcher in batch.run.watchers:
            watcher.access(batch, access)


def fetch(
    batch: Batch, each: Instruction, targets: list[Target], dtype: Type, count: int
) -> list[Array]:
    """Read `count` neighbouring elements for each thread. A faulty access gets zeros."""
    results: list[Array] = []
    for target in targets:
        region, offset, mask, _ = target
        values = region.gather_several(offset, dtype, count, batch.shape)
        _tell(batch, each, "read", target, dtype.itemsize * count, values)
        if mask is not batch.mask and mask is not None:
            others = results or [uniform(0, dtype)] * count
            values = [np.where(mask, *pair) for pair in zip(values, others, strict=True)]
        results = values
    return results or [uniform(0, dtype)] * count


def load(each: Instruction) -> Step:
    dtype, count = TYPES[each.mods[-1]], len(each.results)
    find = _locator(each, "read", each.width)
    return lambda batch: batch.write_all(
        each.results, fetch(batch, each, find(batch), dtype, count)
    )


def recall(each: Instruction) -> Step:
    """`recall variable, values`: a load from a local variable that `unrolling` put in registers."""
    readers = [reader(arg, TYPES[each.mods[-1]]) for arg in each.args[1:]]
    offset = uniform(each.offset, I64)

    def step(batch: Batch) -> None:
        region = batch.run.memory.regions[batch.registers[each.args[0]].item() >> WINDOW]
        values = [read(batch.registers).copy() for read in readers]
        target = region, offset, batch.mask, (0, region.size)
        _tell(batch, each, "read", target, each.width, values)
        batch.write_all(each.results, values)

    return step


def _indices(batch: Batch, target: Target, dtype: Type) -> Array:
    """The element of `region.view(dtype)` for each thread that takes part, in thread order."""
    region, offset, mask, _ = target
    region.will_change()
    return pick(region.positions(offset, batch.shape), mask, batch.shape) // dtype.itemsize


def put(batch: Batch, each: Instruction, targets: list[Target], values: list[Array]) -> None:
    """Write these neighbouring elements for each thread."""
    dtype = values[0].dtype
    for target in targets:
        _tell(batch, each, "write", target, dtype.itemsize * len(values), values)
        indices, view = _indices(batch, target, dtype), target[0].view(dtype)
        for i, value in enumerate(values):
            view[indices + i] = pick(value, target[2], batch.shape)


def store(each: Instruction) -> Step:
    readers = [reader(arg, TYPES[each.mods[-1]]) for arg in each.args[1:]]
    find = _locator(each, "write", each.width)
    return lambda batch: put(batch, each, find(batch), [read(batch.registers) for read in readers])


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
    find = _locator(each, "atomic", dtype.itemsize)

    def step(batch: Batch) -> None:
        result = np.zeros(batch.shape, dtype)
        for target in find(batch):
            region, offset, mask, _ = target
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
