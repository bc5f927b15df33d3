"""The instructions by which the lanes of a warp, or the threads of a block, work together."""

from collections.abc import Callable

import numpy as np

from ...runtime.launch import WARP, Array
from .events import at, first
from .machine import Batch, Step
from .ptx import Instruction
from .values import BOOL, I64, U32, reader

FULL_MASK = 0xFFFFFFFF
LANES = np.arange(WARP)
_NOT_A_NUMBER = np.uint32(0x7FFFFFFF)


def source_lanes(batch: Batch, each: Instruction) -> tuple[Array, Array]:
    """The lane that each lane of a shuffle reads, and whether that lane was in range."""
    amount, control = (reader(arg, U32)(batch.registers).astype(I64) for arg in each.args[1:3])
    if amount.size > 1 or control.size > 1:
        amount, control = batch.warps(amount), batch.warps(control)
    amount, segment = amount & 31, control >> 8 & 31
    lowest = LANES & segment
    bound = lowest | control & 31 & ~segment
    mode = each.mods[1]
    source = {
        "up": LANES - amount,
        "down": LANES + amount,
        "bfly": LANES ^ amount,
        "idx": lowest | amount & ~segment,
    }[mode]
    in_range = source >= bound if mode == "up" else source <= bound
    return np.where(in_range, source, LANES), in_range


def exchange(batch: Batch, values: Array, source: Array, absent: np.uint32) -> Array:
    """Each lane's copy of its source lane's value; `absent` if that lane takes no part."""
    if batch.mask is not None:
        values = np.where(batch.mask, values, absent)
    lanes = batch.warps(values)
    taken = lanes[:, source[0]] if len(source) == 1 else np.take_along_axis(lanes, source, axis=1)
    return np.ascontiguousarray(taken).reshape(batch.shape)


def shuffle(each: Instruction) -> Step:
    read = reader(each.args[0], U32)
    if "sync" not in each.mods:
        raise KeyError(each.name)

    def step(batch: Batch) -> None:
        source, in_range = source_lanes(batch, each)
        batch.write(each.results[0], exchange(batch, read(batch.registers), source, _NOT_A_NUMBER))
        for name in each.results[1:]:
            batch.write(name, np.resize(in_range, batch.shape))

    return step


def _ballot(batch: Batch, votes: Array) -> Array:
    """For each thread, a word with a bit for every running lane of its warp that votes yes."""
    words = np.packbits(batch.warps(votes & batch.active), axis=1, bitorder="little").view(U32)
    return words.repeat(WARP, axis=1).reshape(batch.shape)


def vote(each: Instruction) -> Step:
    read_vote, read_members = reader(each.args[0], BOOL), reader(each.args[1], U32)
    outcomes: dict[str, Callable[[Array, Array], Array]] = {
        "ballot": lambda yes, no: yes,
        "any": lambda yes, no: yes != 0,
        "all": lambda yes, no: no == 0,
        "uni": lambda yes, no: (yes == 0) | (no == 0),
    }
    outcome = outcomes[each.mods[1]]

    def step(batch: Batch) -> None:
        votes, members = read_vote(batch.registers), read_members(batch.registers)
        yes, no = _ballot(batch, votes) & members, _ballot(batch, ~votes) & members
        batch.write(each.results[0], outcome(yes, no))

    return step


def active_mask(each: Instruction) -> Step:
    return lambda batch: batch.write(each.results[0], _ballot(batch, batch.active))


def require_membership(each: Instruction) -> Step:
    """A lane that takes part in a warp operation must be named by its own mask."""
    read = reader(each.args[0], U32)

    def step(batch: Batch) -> None:
        members = read(batch.registers)
        if (members != FULL_MASK).any():
            outside = batch.active & (members >> np.arange(batch.shape[1]) % WARP & 1 == 0)
            if outside.any():
                mask = at(members, first(outside))
                batch.report("barrier-divergence", "mask", each.line, outside, mask=mask)

    return step


def sync(each: Instruction) -> Step:
    read = reader(each.args[0], U32)

    def step(batch: Batch) -> None:
        members = read(batch.registers)
        for watcher in batch.run.watchers:
            watcher.warp_sync(batch, None if (members == FULL_MASK).all() else members)

    return step


def poll(each: Instruction) -> Step:
    """The result of `__syncthreads_count`, `__syncthreads_and` or `__syncthreads_or`."""
    read = reader(each.args[0], BOOL)

    def step(batch: Batch) -> None:
        yes = (read(batch.registers) & batch.active).sum(axis=1, keepdims=True, dtype=U32)
        everyone = batch.active.sum(axis=1, keepdims=True)
        outcomes = {"popc": yes, "or": yes > 0, "and": yes == everyone}
        batch.write(each.results[0], outcomes[each.mods[-2]])

    return step
