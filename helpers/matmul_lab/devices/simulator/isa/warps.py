"""The instructions by which the lanes of a warp, or the threads of a block, work together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Pipe, Role, implements
from ...ptx.values import BITS, BOOL, I64, TYPES, U32, Type, as_type, reader
from ..engine.batch import Batch, Step
from ..engine.events import Mask, Rule

FULL_MASK = 0xFFFFFFFF
LANES = np.arange(WARP)
_MEETS: dict[str, Any] = {"has_mask": True, "data": slice(1)}  # each lane brings one value
_NOT_A_NUMBER = np.uint32(0x7FFFFFFF)
_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_REDUCTIONS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def _offers(instruction: Instruction, dtype: Type) -> Callable[[Batch], tuple[Array, Mask]]:
    """A function that gives each lane's value for a warp operation, and the lanes that have one."""
    if "sync" not in instruction.mods:
        raise KeyError(instruction.name)
    read = reader(instruction.args[0], dtype)

    def offers(batch: Batch) -> tuple[Array, Mask]:
        if batch.offer:
            return as_type(batch.offer.values, dtype), batch.offer.mask
        return read(batch.registers), batch.mask

    return offers


def source_lanes(batch: Batch, shuffle: Instruction) -> tuple[Array, Array]:
    """The lane that each lane of a shuffle reads, and whether that lane was in range."""
    amount, control = (reader(arg, U32)(batch.registers).astype(I64) for arg in shuffle.args[1:3])
    if amount.size > 1 or control.size > 1:
        amount, control = batch.warps(amount), batch.warps(control)
    amount, segment = amount & 31, control >> 8 & 31
    lowest = LANES & segment
    bound = lowest | control & 31 & ~segment
    mode = shuffle.mods[1]
    source = {
        "up": LANES - amount,
        "down": LANES + amount,
        "bfly": LANES ^ amount,
        "idx": lowest | amount & ~segment,
    }[mode]
    in_range = source >= bound if mode == "up" else source <= bound
    return np.where(in_range, source, LANES), in_range


def exchange(batch: Batch, values: Array, present: Mask, source: Array, absent: np.uint32) -> Array:
    """Each lane's copy of its source lane's value; `absent` if that lane takes no part."""
    return batch.take(values if present is None else np.where(present, values, absent), source)


@implements(
    "shfl",
    Effect.EXCHANGE,
    Role.SHUFFLE,
    **_MEETS,
    moved=slice(1),
    is_copy=True,
    cost={Pipe.SHUFFLE: 1},
)
def shuffle(instruction: Instruction) -> Step:
    offers, (result, *flags) = _offers(instruction, U32), instruction.writes

    def step(batch: Batch) -> None:
        source, in_range = source_lanes(batch, instruction)
        batch.write(result, exchange(batch, *offers(batch), source, _NOT_A_NUMBER))
        for name in flags:
            batch.write(name, np.resize(in_range, batch.shape))

    return step


@implements("vote", Effect.EXCHANGE, **_MEETS, cost={Pipe.INTEGER: 1})
def vote(instruction: Instruction) -> Step:
    offers, read_members = _offers(instruction, BOOL), reader(instruction.args[1], U32)
    outcomes: dict[str, Callable[[Array, Array], Array]] = {
        "ballot": lambda yes, no: yes,
        "any": lambda yes, no: yes != 0,
        "all": lambda yes, no: no == 0,
        "uni": lambda yes, no: (yes == 0) | (no == 0),
    }
    outcome = outcomes[instruction.mods[1]]

    def step(batch: Batch) -> None:
        (votes, present), members = offers(batch), read_members(batch.registers)
        yes, no = (batch.ballot(v & batch.spread(present)) & members for v in (votes, ~votes))
        batch.write(instruction.writes[0], outcome(yes, no))

    return step


def _peers(batch: Batch, present: Mask, members: Array) -> tuple[Array, Array]:
    """A layer for each lane: its bit of a mask, and whether each other lane works with it."""
    bits = batch.each_lane(np.uint32(1) << (batch.threads % WARP).astype(U32))
    return bits, (batch.warps(members & batch.ballot(batch.spread(present))) & bits) != 0


@implements("match", Effect.EXCHANGE, **_MEETS, cost={Pipe.INTEGER: 1})
def match(instruction: Instruction) -> Step:
    """Which lanes hold the same value: `__match_any_sync` and `__match_all_sync`."""
    offers = _offers(instruction, BITS[TYPES[instruction.mods[-1]].itemsize])
    read_members, wants_all = reader(instruction.args[1], U32), "all" in instruction.mods

    def step(batch: Batch) -> None:
        values, present = offers(batch)
        bits, peers = _peers(batch, present, read_members(batch.registers))
        is_same = batch.each_lane(values) == batch.warps(values)
        words, others = (
            np.resize(np.bitwise_or.reduce(bits * (peers & which)), batch.shape)
            for which in (is_same, ~is_same)
        )
        agreed = others == 0
        results = [words * agreed, agreed] if wants_all else [words]
        batch.write_all(instruction.writes, results[: len(instruction.writes)])

    return step


@implements("redux", Effect.EXCHANGE, **_MEETS, cost={Pipe.INTEGER: 1})
def reduce(instruction: Instruction) -> Step:
    """`__reduce_add_sync` and its kin."""
    _, operation, kind = instruction.mods
    dtype, function = TYPES[kind], _REDUCTIONS[operation]
    offers, read_members = _offers(instruction, dtype), reader(instruction.args[1], U32)
    limits = np.iinfo(dtype)
    identity = {"min": limits.max, "and": limits.max, "max": limits.min}.get(operation, 0)

    def step(batch: Batch) -> None:
        values, present = offers(batch)
        _, peers = _peers(batch, present, read_members(batch.registers))
        terms = np.where(peers, batch.each_lane(values), dtype.type(identity))
        batch.write(instruction.writes[0], np.resize(function.reduce(terms, 0, dtype), batch.shape))

    return step


@implements("activemask", Effect.EXCHANGE, cost={Pipe.INTEGER: 1})
def active_mask(instruction: Instruction) -> Step:
    return lambda batch: batch.write(instruction.writes[0], batch.ballot(batch.active))


@implements("elect", Effect.EXCHANGE, cost={Pipe.INTEGER: 1}, has_mask=True)
def elect(instruction: Instruction) -> Step:
    """The lowest lane of the mask is the leader."""
    read = reader(instruction.args[0], U32)

    def step(batch: Batch) -> None:
        members = read(batch.registers).astype(I64)
        leader = np.bitwise_count((members & -members) - 1)
        results = [leader.astype(U32), batch.threads % WARP == leader]
        batch.write_all(instruction.writes, results)

    return step


@implements("member", Effect.OTHER, cost={})
def require_membership(instruction: Instruction) -> Step:
    """A lane that takes part in a warp operation must be named by its own mask."""
    read = reader(instruction.args[0], U32)

    def step(batch: Batch) -> None:
        batch.offer = None  # that of an earlier operation
        members = read(batch.registers)
        if (members != FULL_MASK).any():
            outside = members >> (batch.threads % WARP).astype(U32) & 1 == 0
            batch.require(Rule.OWN_LANE, instruction.line, outside, mask=members)

    return step


@implements("bar.warp.sync", Effect.ORDER, Role.WARP_SYNC, has_mask=True, cost={})
def sync(instruction: Instruction) -> Step:
    read = reader(instruction.args[0], U32)

    def step(batch: Batch) -> None:
        members = read(batch.registers)
        for watcher in batch.run.watchers:
            watcher.warp_sync(batch, None if (members == FULL_MASK).all() else members)

    return step


@implements("bar.red barrier.red", Effect.EXCHANGE, cost={Pipe.INTEGER: 1}, is_barrier=True)
def block_vote(instruction: Instruction) -> Step:
    """The result of `__syncthreads_count`, `__syncthreads_and` or `__syncthreads_or`."""
    read = reader(instruction.args[0], BOOL)
    (operation,) = {"popc", "or", "and"}.intersection(instruction.mods)

    def step(batch: Batch) -> None:
        yes, everyone = batch.tally(read(batch.registers))
        outcomes = {"popc": yes, "or": yes > 0, "and": yes == everyone}
        batch.write(instruction.writes[0], outcomes[operation])

    return step
