"""Trace atomics. They take effect in the order of `turns`, however many cores run the blocks.

A worker *has the turn* once all the blocks before its own have ended. Until then it logs its
updates of global memory, to make them later. If it needs what an update finds, it waits instead.
It also waits before any use of a *contested* array: one in which a load or a store could meet
another block's update, as in a compare-and-swap loop or an allowed race.
"""

import functools
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.instruction import Instruction
from ...ptx.opcodes import split
from ...ptx.values import U64
from ..isa import atomic_updates
from .records import PLANE, SPACES, UPDATE, WAY, Mode
from .sites import Sites
from .tracing import Function, Library, Record
from .warp import Warp

_OPERAND = 2 * PLANE  # bytes for a warp's


@functools.cache
def _updater(name: str, operands: int) -> Library:
    """Its function takes an update, and a buffer for what the lanes find, one after another."""
    f, instruction = Function("update", (U64, 1), (U64, 1)), Instruction(*split(name))
    update = atomic_updates.update(instruction)
    entry, dtype = Record(f, f.args[0], UPDATE), update.dtype
    with f.each_bit(entry["mask"]) as lane, f.section() as done:
        place, at = f.load(entry.at("places") + 8 * lane, U64), lane * dtype.itemsize
        is_shared, place = place >> 62 == SPACES.index("shared"), place & 2**62 - 1
        given = (entry.at("operands") + i * _OPERAND + at for i in range(operands))
        values = [f.load(address, dtype) for address in (place, *given)]
        f.store(f.args[1] + at, values[0])
        if dtype.kind == "f":  # with a branch, the next lane need not wait for the special cases
            with f.when(
                atomic_updates.is_ordinary(values[0]) & atomic_updates.is_ordinary(values[1])
            ):
                f.store(place, values[0] + values[1])
                f.jump(done)
        new = update.in_shared(*values)
        if "shared" not in instruction.mods and update.in_global is not update.in_shared:
            new = np.where(is_shared, new, update.in_global(*values))
        f.store(place, f.value(new, dtype))
    f.leave()
    return Library([f])


@functools.cache
def replayer() -> Library:
    """Its function takes the start and the end of a log that is not empty."""
    f = Function("replay", (U64, 1), (U64, 1))
    (entry,) = (entries := f.loop(f.args[0])).values
    f.call(Record(f, entry, UPDATE)["updater"], entry, f.scratch(_OPERAND))
    f.repeat(entries, entry + UPDATE.itemsize < f.args[1], entry + UPDATE.itemsize)
    f.leave()
    return Library([f])


def _is_all_in(space: str, warp: Warp, site: Record) -> Any:
    way = Record(warp.f, site["way"], WAY)
    return (site["mask"] == warp.bits) & (way["space"] == SPACES.index(space))


def atomic(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    f, context, dtype = warp.f, warp.context, atomic_updates.update(instruction).dtype
    site = sites.single("atomic", instruction, dtype.itemsize)
    entry = Record(f, context["log_end"], UPDATE)
    address = sites.address(warp, instruction.addresses[0], site.is_short)
    record = sites.access(warp, site, address, entry.at("places"))
    if sites.mode is Mode.OUTLINE:
        return
    for i, arg in enumerate(instruction.args):
        f.store(entry.at("operands") + i * _OPERAND, f.value(warp.read(arg, dtype), None, WARP))
    updater = _updater(instruction.name, len(instruction.args)).entry
    entry["mask"], entry["updater"], found = warp.bits, updater, sites.buffer(warp, 2)
    with f.when(context["has_failed"] == 0), f.section() as done:
        if not site.is_short:
            with f.when((context["has_turn"] == 0) & ~_is_all_in("shared", warp, record)):
                if sites.used.isdisjoint(instruction.writes):
                    has_room = entry.address < context["log_limit"]
                    with f.when(has_room & _is_all_in("global", warp, record)):
                        context["log_end"] = entry.address + UPDATE.itemsize
                        f.jump(done)
                f.call(context["take_turn"], U64.type(0), U64.type(0))
        f.call(updater, entry.address, found)
    for name in instruction.writes:
        warp.defer(name, lambda: f.load(found, dtype, WARP))
