"""Atomics and fences. Threads that update one address take their turns in thread order.

`Order.BACKWARD` reverses that.
"""

import numpy as np

from ....runtime.launch import Order
from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from ...ptx.opcodes import ALL, Effect, Role, implements
from ...ptx.values import reader
from ..engine.batch import Batch, Step
from ..engine.events import Access, pick
from . import accesses, atomic_updates
from .arithmetic.modifiers import Function
from .atomic_updates import Update


def _in_turn(view: Array, indices: Array, update: Function, operands: list[Array]) -> Array:
    """Apply each thread's update, and return what each found.

    Every address has a queue. All the queues move at once, unless they are few and long.
    """
    order = np.argsort(indices, kind="stable")
    place_in_queue = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    heads, old = np.flatnonzero(place_in_queue == 0), np.empty(len(indices), view.dtype)
    if isinstance(update, np.ufunc) and len(heads) <= place_in_queue.max(initial=-1):
        for who in np.split(order, heads[1:]):
            index = indices[who[0]]
            values = update.accumulate(np.append(view[index], operands[0][who]), dtype=view.dtype)
            old[who], view[index] = values[:-1], values[-1]
        return old
    by_place = order[np.argsort(place_in_queue, kind="stable")]
    for who in np.split(by_place, np.cumsum(np.bincount(place_in_queue))[:-1]):
        old[who] = view[indices[who]]
        view[indices[who]] = update(old[who], *(operand[who] for operand in operands))
    return old


def _compare_and_swap(
    view: Array, indices: Array, update: Function, operands: list[Array]
) -> Array:
    """The same for `cas`, in which a queue moves past all who fail, up to the next success."""
    (expected, new), old = operands, np.empty(len(indices), view.dtype)
    queued = np.arange(len(indices))
    while len(queued):
        places = indices[queued]
        found = old[queued] = view[places]
        able = queued[(found == expected[queued]) & (found != new[queued])]
        if not len(able):
            break
        changed, firsts = np.unique(indices[able], return_index=True)
        winners = able[firsts]
        view[changed] = new[winners]
        queue = np.searchsorted(changed, places).clip(max=len(changed) - 1)
        queued = queued[(changed[queue] == places) & (queued > winners[queue])]
    return old


def apply(
    batch: Batch, target: Access, updates: Update, values: list[Array], fetches: bool = False
) -> Array:
    """Update each thread's element. If it `fetches`, returns what each found, in thread order."""
    dtype = updates.dtype
    indices, view = accesses.about_to_write(batch, target, dtype), target.region.view(dtype)
    order = slice(None, None, -1 if batch.run.order is Order.BACKWARD else 1)
    operands = [pick(value, target.mask, batch.shape)[order] for value in values]
    indices = indices[order]
    found = before = view[indices]
    update = updates.function(target.region.space, before, operands)
    if not fetches and isinstance(update, np.ufunc):
        update.at(view, indices, *operands)
    else:
        in_turn = _compare_and_swap if updates.operation == "cas" else _in_turn
        found = in_turn(view, indices, update, operands)
    # Trying for a lock that is taken changes nothing.
    batch.run.changes += view[indices].tobytes() != before.tobytes()
    return np.asarray(found[order])


@implements("atom", Effect.UPDATE, Role.ATOMIC, data=ALL, flops=1, has_results=True)
@implements("red", Effect.UPDATE, Role.ATOMIC, data=ALL, flops=1)
def atomic(instruction: Instruction) -> Step:
    updates = atomic_updates.update(instruction)
    dtype, fetches = updates.dtype, bool(instruction.results)
    readers = [reader(arg, dtype) for arg in instruction.args]

    def step(batch: Batch) -> None:
        result, values = np.zeros(batch.shape, dtype), [read(batch.registers) for read in readers]
        for target in accesses.find(batch, instruction, "atomic", dtype.itemsize):
            accesses.tell(batch, target)
            found = apply(batch, target, updates, values, fetches)
            if fetches:
                result[batch.spread(target.mask)] = found
        for name in instruction.writes:
            batch.write(name, result)

    return step


def is_memory_fence(instruction: Instruction) -> bool:
    """Whether it is a fence for ordinary accesses, and not for another unit's."""
    is_special = not {"proxy", "mbarrier_init"}.isdisjoint(instruction.mods)
    return instruction.role is Role.FENCE and not is_special


@implements("membar fence", Effect.ORDER, Role.FENCE)
def fence(instruction: Instruction) -> Step:
    """Here every store is seen at once, so a fence matters only to those who look for races."""

    def step(batch: Batch) -> None:
        for watcher in batch.run.watchers:
            watcher.fence(batch, instruction)

    return step
