"""`cp.async`, which copies from global to shared memory while its thread goes on.

A thread commits the copies that it has started as a group, and later waits for all but its newest
groups. A GPU may land a copy at any time up to that wait. Here it lands at the wait, which is
the time at which a kernel that forgets to wait goes most wrong.

Bulk copies and `wgmma` are committed and waited for in the same way, each in a queue of its own.
"""

import functools
from collections.abc import Callable

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import ZERO, Immediate, Instruction, Register
from ...ptx.opcodes import Effect, Role, implements
from ...ptx.values import BITS, BOOL, I64, U32, Registers, reader, uniform
from ..engine.batch import Batch, Step
from ..engine.events import Access, both
from . import accesses

_MODIFIERS = {"ca", "cg", "shared", "global", "L2"}
COPIES, BULK_READS, BULK_WRITES, PRODUCTS = "copies", "bulk reads", "bulk writes", "products"
_QUEUES = {"cp.async": (COPIES,), "cp.async.bulk": (BULK_READS, BULK_WRITES), "wgmma": (PRODUCTS,)}


def bytes_wanted(instruction: Instruction, size: int) -> Callable[[Registers], Array]:
    """How much of each thread's copy is read. The rest of it is filled with zeros."""
    for arg in instruction.args[1:2]:
        declared = arg.type if isinstance(arg, Register) else "b32"
        if declared == "pred":  # whether to ignore the source
            ignores = reader(arg, BOOL)
            return lambda registers: np.where(ignores(registers), 0, size)
        if declared.endswith("32"):  # and not a cache policy
            return reader(arg, U32)
    return lambda registers: uniform(size, U32)


@implements("cp.async", Effect.UPDATE, Role.ASYNC_COPY)
def start(instruction: Instruction) -> Step:
    (_, source), constant = instruction.addresses, instruction.args[0]
    if not _MODIFIERS.issuperset(instruction.mods) or not isinstance(constant, Immediate):
        raise KeyError(instruction.name)
    size, wanted = constant.value, bytes_wanted(instruction, constant.value)
    find_target = accesses.locator(instruction, "write", size)
    find_whole = accesses.locator(instruction, "read", size, source)
    find_bytes = [
        accesses.locator(instruction, "read", 1, source._replace(offset=source.offset + i))
        for i in range(size)
    ]

    def read(batch: Batch) -> list[Array]:
        running, length = batch.mask, wanted(batch.registers)
        if (length == size).all():
            return accesses.fetch(batch, find_whole(batch), U32, size // 4)
        words = [uniform(0, U32)] * (size // 4)
        batch.mask = whole = both(running, length >= size)
        if whole.any():
            fetched = accesses.fetch(batch, find_whole(batch), U32, size // 4)
            words = [word * whole for word in fetched]
        for i, find in enumerate(find_bytes):
            batch.mask = reaching = both(running, (i < length) & (length < size))
            if not reaching.any():
                break
            (byte,) = accesses.fetch(batch, find(batch), BITS[1], 1)
            words[i // 4] = words[i // 4] | byte.astype(U32) * reaching << 8 * (i % 4)
        batch.mask = running
        return words

    def step(batch: Batch) -> None:
        words = read(batch)
        for access in find_target(batch):
            access = access.with_values(words)
            batch.queues[COPIES].start(access.mask, functools.partial(_land, access))
            for watcher in batch.run.watchers:
                watcher.copy_starts(batch, access)

    return step


def _land(access: Access, batch: Batch, mask: Array) -> None:
    accesses.put(batch, [access._replace(mask=mask, time=batch.tick())], access.values)


def track(batch: Batch, queue: str, started: int, mask: Array) -> None:
    """Let these threads wait for the asynchronous accesses made since a time."""
    times = range(started + 1, batch.run.time + 1)

    def finish(batch: Batch, mask: Array) -> None:
        for watcher in batch.run.watchers:
            watcher.complete(batch, times, mask)

    batch.queues[queue].start(mask, finish)


def _queues(instruction: Instruction) -> tuple[str, ...]:
    return (
        (BULK_READS,) if "read" in instruction.mods else _QUEUES[instruction.op.rsplit(".", 1)[0]]
    )


@implements("cp.async.commit_group", Effect.ORDER, Role.COPY_COMMIT)
@implements("cp.async.bulk.commit_group", Effect.ORDER, Role.BULK_COMMIT)
@implements("wgmma.commit_group", Effect.ORDER, Role.PRODUCT_COMMIT, by_warpgroup=True)
def commit(instruction: Instruction) -> Step:
    queues = _queues(instruction)

    def step(batch: Batch) -> None:
        for queue in queues:
            batch.queues[queue].commit(batch.mask)

    return step


@implements("cp.async.wait_group cp.async.wait_all", Effect.ORDER, Role.COPY_WAIT)
@implements("cp.async.bulk.wait_group", Effect.ORDER, Role.BULK_WAIT)
@implements("wgmma.wait_group", Effect.ORDER, Role.PRODUCT_WAIT, by_warpgroup=True)
def wait(instruction: Instruction) -> Step:
    queues, read_newest = _queues(instruction), reader((*instruction.args, ZERO)[0], I64)

    def step(batch: Batch) -> None:
        for queue in queues:
            if not instruction.args:  # `wait_all`
                batch.queues[queue].commit(batch.mask)
            batch.queues[queue].wait(batch, read_newest(batch.registers))

    return step
