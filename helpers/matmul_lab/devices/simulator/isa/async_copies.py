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
from ...ptx.instruction import Address, Immediate, Instruction, Register
from ...ptx.opcodes import Effect, Role, implements
from ...ptx.values import BITS, BOOL, I64, U32, Registers, reader, uniform
from ..engine.batch import Batch, Step
from ..engine.events import Access, both
from . import accesses, runs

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


def _read(batch: Batch, instruction: Instruction, size: int, length: Array) -> list[Array]:
    """Each thread's words. One that wants only some of its bytes reads them one by one."""
    running, (base, offset) = batch.mask, instruction.addresses[1]

    def fetch(width: int, skipped: int = 0) -> list[Array]:
        reads = accesses.find(batch, instruction, "read", width, Address(base, offset + skipped))
        return accesses.fetch(batch, reads, BITS[min(width, 4)], max(width // 4, 1))

    if (length == size).all():
        return fetch(size)
    batch.mask = whole = both(running, length >= size)
    words = [w * whole for w in fetch(size)] if whole.any() else [uniform(0, U32)] * (size // 4)
    for i in range(size):
        batch.mask = reaching = both(running, (i < length) & (length < size))
        if not reaching.any():
            break
        words[i // 4] = words[i // 4] | fetch(1, i)[0].astype(U32) * reaching << 8 * (i % 4)
    batch.mask = running
    return words


@implements("cp.async", Effect.UPDATE, Role.ASYNC_COPY)
def start(instruction: Instruction) -> Step:
    constant = instruction.args[0]
    if not _MODIFIERS.issuperset(instruction.mods) or not isinstance(constant, Immediate):
        raise KeyError(instruction.name)
    size, wanted = constant.value, bytes_wanted(instruction, constant.value)

    def step(batch: Batch) -> None:
        words = _read(batch, instruction, size, wanted(batch.registers))
        for access in accesses.find(batch, instruction, "write", size):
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
    family = instruction.op.rpartition(".")[0]
    return (BULK_READS,) if "read" in instruction.mods else _QUEUES[family]


@runs("cp.async.commit_group", Effect.ORDER, Role.COPY_COMMIT, takes=[])
@runs("cp.async.bulk.commit_group", Effect.ORDER, Role.BULK_COMMIT, takes=[])
@runs("wgmma.commit_group", Effect.ORDER, Role.PRODUCT_COMMIT, takes=[], by_warpgroup=True)
def commit(batch: Batch, instruction: Instruction) -> None:
    for queue in _queues(instruction):
        batch.queues[queue].commit(batch.mask)


@runs("cp.async.wait_group cp.async.wait_all", Effect.ORDER, Role.COPY_WAIT, takes=I64)
@runs("cp.async.bulk.wait_group", Effect.ORDER, Role.BULK_WAIT, takes=I64)
@runs("wgmma.wait_group", Effect.ORDER, Role.PRODUCT_WAIT, takes=I64, by_warpgroup=True)
def wait(batch: Batch, instruction: Instruction, newest: Array | int = 0) -> None:
    if not instruction.args:  # `wait_all`
        commit(batch, instruction)
    for queue in _queues(instruction):
        batch.queues[queue].wait(batch, newest)
