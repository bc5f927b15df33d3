"""The instructions by which the lanes of a warp, or the threads of a block, work together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Pipe, Role, implements
from ...ptx.values import BOOL, I64, TYPES, U32, U64, as_type, reader, same
from ..engine.batch import Batch, Step
from ..engine.events import Mask, Rule
from . import runs

FULL_MASK = 0xFFFFFFFF
LANES = np.arange(WARP)
_MEETS: dict[str, Any] = {"has_mask": True, "data": slice(1)}  # each lane brings one value
_SHUFFLES: dict[str, Any] = {"moved": slice(1), "is_copy": True, "cost": {Pipe.SHUFFLE: 1}}
_NOT_A_NUMBER = np.uint32(0x7FFFFFFF)
_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_REDUCTIONS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_VOTES: dict[str, Callable[[Array, Array], Array]] = {
    "ballot": lambda yes, no: yes,
    "any": lambda yes, no: yes != 0,
    "all": lambda yes, no: no == 0,
    "uni": lambda yes, no: (yes == 0) | (no == 0),
}


def _offered(batch: Batch, values: Array) -> tuple[Array, Mask]:
    """Each lane's value for a warp operation, and the lanes that have one."""
    if batch.offer:
        return as_type(batch.offer.values, values.dtype), batch.offer.mask
    return values, batch.mask


def source_lanes(batch: Batch, shuffle: Instruction) -> tuple[Array, Array]:
    """The lane that each lane of a shuffle reads, and whether that lane was in range."""
    amount, control = (reader(arg, U32)(batch.registers).astype(I64) for arg in shuffle.args[1:3])
    if amount.size > 1 or control.size > 1:
        amount, control = batch.warps(amount), batch.warps(control)
    amount, segment = amount & 31, control >> 8 & 31
    lowest = LANES & segment
    bound = lowest | control & 31 & ~segment
    mode = shuffle.mods[1]
    if mode in ("up", "down"):
        source = LANES - amount if mode == "up" else LANES + amount
    else:
        source = LANES ^ amount if mode == "bfly" else lowest | amount & ~segment
    in_range = source >= bound if mode == "up" else source <= bound
    return np.where(in_range, source, LANES), in_range


def exchange(batch: Batch, values: Array, present: Mask, source: Array, absent: np.uint32) -> Array:
    """Each lane's copy of its source lane's value; `absent` if that lane takes no part."""
    return batch.take(values if present is None else np.where(present, values, absent), source)


@runs("shfl", Effect.EXCHANGE, Role.SHUFFLE, takes=[U32], **_MEETS, **_SHUFFLES)
def shuffle(batch: Batch, instruction: Instruction, values: Array) -> list[Array]:
    source, in_range = source_lanes(batch, instruction)
    flags = [np.resize(in_range, batch.shape)] if instruction.results[1:] else []
    return [exchange(batch, *_offered(batch, values), source, _NOT_A_NUMBER), *flags]


@runs("vote", Effect.EXCHANGE, takes=[BOOL, U32], **_MEETS, cost={Pipe.INTEGER: 1})
def vote(batch: Batch, instruction: Instruction, votes: Array, members: Array) -> Array:
    votes, present = _offered(batch, votes)
    yes, no = (batch.ballot(v & batch.spread(present)) & members for v in (votes, ~votes))
    return _VOTES[instruction.mods[1]](yes, no)


def _peers(batch: Batch, present: Mask, members: Array) -> tuple[Array, Array]:
    """A layer for each lane: its bit of a mask, and whether each other lane works with it."""
    bits = batch.each_lane(np.uint32(1) << (batch.threads % WARP).astype(U32))
    return bits, (batch.warps(members & batch.ballot(batch.spread(present))) & bits) != 0


@runs("match", Effect.EXCHANGE, takes=[U64, U32], **_MEETS, cost={Pipe.INTEGER: 1})
def match(batch: Batch, instruction: Instruction, values: Array, members: Array) -> list[Array]:
    """Which lanes hold the same value: `__match_any_sync` and `__match_all_sync`."""
    values, present = _offered(batch, as_type(values, TYPES[instruction.mods[-1]]))
    bits, peers = _peers(batch, present, members)
    is_same = batch.each_lane(values) == batch.warps(values)
    words, others = (
        np.resize(np.bitwise_or.reduce(bits * (peers & which)), batch.shape)
        for which in (is_same, ~is_same)
    )
    agreed = others == 0
    return [words * agreed, agreed] if "all" in instruction.mods else [words]


@implements("redux", Effect.EXCHANGE, **_MEETS, cost={Pipe.INTEGER: 1})
def reduce(instruction: Instruction) -> Step:
    """`__reduce_add_sync` and its kin."""
    _, operation, kind = instruction.mods
    dtype, function = TYPES[kind], _REDUCTIONS[operation]
    read, read_members = reader(instruction.args[0], dtype), reader(instruction.args[1], U32)
    limits = np.iinfo(dtype)
    identity = {"min": limits.max, "and": limits.max, "max": limits.min}.get(operation, 0)

    def step(batch: Batch) -> None:
        values, present = _offered(batch, read(batch.registers))
        _, peers = _peers(batch, present, read_members(batch.registers))
        terms = np.where(peers, batch.each_lane(values), dtype.type(identity))
        batch.write(instruction.writes[0], np.resize(function.reduce(terms, 0, dtype), batch.shape))

    return step


@runs("activemask", Effect.EXCHANGE, takes=[], cost={Pipe.INTEGER: 1})
def active_mask(batch: Batch, instruction: Instruction) -> Array:
    return batch.ballot(batch.active)


@runs("elect", Effect.EXCHANGE, takes=[U32], cost={Pipe.INTEGER: 1}, has_mask=True)
def elect(batch: Batch, instruction: Instruction, members: Array) -> list[Array]:
    """The lowest lane of the mask is the leader."""
    members = members.astype(I64)
    leader = np.bitwise_count((members & -members) - 1)
    return [leader.astype(U32), batch.threads % WARP == leader]


@runs("member", Effect.OTHER, takes=[U32], cost={})
def require_membership(batch: Batch, instruction: Instruction, members: Array) -> None:
    """A lane that takes part in a warp operation must be named by its own mask."""
    batch.offer = None  # that of an earlier operation
    if (members != FULL_MASK).any():
        outside = members >> (batch.threads % WARP).astype(U32) & 1 == 0
        batch.require(Rule.OWN_LANE, instruction.line, outside, mask=members)


@runs("bar.warp.sync", Effect.ORDER, Role.WARP_SYNC, takes=[U32], has_mask=True, cost={})
def sync(batch: Batch, instruction: Instruction, members: Array) -> None:
    partial = None if (members == FULL_MASK).all() else members
    for watcher in batch.run.watchers:
        watcher.warp_sync(batch, partial)


@runs("bar.red barrier.red", Effect.EXCHANGE, takes=[BOOL], cost={Pipe.INTEGER: 1}, is_barrier=True)
def block_vote(batch: Batch, instruction: Instruction, votes: Array) -> Array:
    """The result of `__syncthreads_count`, `__syncthreads_and` or `__syncthreads_or`."""
    yes, everyone = batch.tally(votes)
    if "popc" in instruction.mods:
        return yes
    return yes > 0 if "or" in instruction.mods else same(yes == everyone)
