"""Loads and stores: where each thread's address leads, and what it finds or leaves there."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Address, Instruction, Register
from ...ptx.opcodes import ALL, Effect, Pipe, Role, implements
from ...ptx.values import BITS, I64, TYPES, U32, Type, as_type, reader, same, uniform
from ..engine.batch import Batch, Step
from ..engine.events import Access, Rule, at, first, pick, spread
from ..engine.regions import RANK_SHIFT, WINDOW, Region, rank_of, shorten, widen
from . import runs
from .arithmetic.rows import KEEPS_VALUE
from .barriers import knows_neighbours

_MOST_RANGES = 32


def _across_cluster(cluster: Array, region: Region, address: Array) -> tuple[Array, Array]:
    """Each address's offset in the block that it means, and how far off that block's copy is."""
    rank, own = rank_of(address), np.arange(len(cluster))[:, None]
    rank = np.where(rank < cluster.shape[1], rank, -1)
    rows = np.where(rank < 0, own, cluster[own, rank])
    return address - region.address - (rank + 1 << RANK_SHIFT), (rows - own) * region.stride


def _sort_out(
    batch: Batch, instruction: Instruction, kind: str, address: Array, width: int
) -> Iterator[Access]:
    """The slow way: split the threads by region, and stop those that break a rule."""
    address, line = np.broadcast_to(address, batch.shape), instruction.line
    windows = address >> WINDOW
    used = windows[batch.active]
    used = used[:1] if (used == used[:1]).all() else np.unique(used)
    found = (batch.run.memory.find(int(n) << WINDOW) for n in used)
    regions = list(filter(None, found))
    if len(regions) < len(used):
        is_lost = ~np.isin(windows, [region.number for region in regions])
        batch.require(Rule.KNOWN_ADDRESS, line, is_lost, verb=kind, address=address)
    for region in regions:
        here, offset = batch.active & (windows == region.number), address - region.address
        elsewhere: Array | int = 0
        if batch.cluster is not None and region.space == "shared":
            offset, elsewhere = _across_cluster(batch.cluster, region, address)
            is_early = here & (elsewhere != 0) & ~knows_neighbours(batch)
            batch.report(Rule.BLOCK_STARTED, line, is_early, caller=instruction.caller)
        outside = here & ((offset < 0) | (offset > region.size - width))
        crooked = here & (address & width - 1 != 0)
        for rule, who in ((Rule.ALIGNED, crooked), (Rule.INSIDE_ARRAY, outside & ~crooked)):
            if who.any():
                facts = {"verb": kind, "offset": offset, "width": width}
                facts["is_bulk"] = instruction.role is Role.BULK_COPY
                batch.report(rule, line, who, region, caller=instruction.caller, **facts)
                region.reach = max(region.reach, int(offset[who].max()) + width)
        if (good := here & ~outside & ~crooked).any():
            region.note(kind, (int(offset[good].min()), int(offset[good].max()) + width))
            offset, span = np.where(good, offset + elsewhere, 0), (0, region.size)
            yield Access(instruction, kind, region, offset, width, good, span, batch.tick())


class _Range:
    """Where the addresses in a register lie. Accesses at `[register + constant]` share one."""

    def __init__(self, batch: Batch, base: Array, is_shared: bool) -> None:
        self.base, self.mask = base, batch.mask
        address = widen(base) if is_shared else as_type(base, I64)
        self.leader = leader = at(address, (0, 0) if self.mask is None else first(self.mask))
        if self.mask is not None and address.size > 1:  # idle threads may hold any address
            address = np.where(self.mask, address, leader)
        self.region = batch.run.memory.find(leader)  # of the first running thread
        self.offset = address - (self.region.address if self.region else 0)
        self.lowest, self.highest = int(self.offset.min()), int(self.offset.max())
        self.varying_bits = int(np.bitwise_or.reduce(address ^ leader, axis=None))


def locate(
    batch: Batch,
    instruction: Instruction,
    kind: str,
    base: Array,
    width: int,
    extra: int = 0,
    is_shared: bool = False,
    register: str = "",
) -> list[Access]:
    """An access for each region that the running threads reach, at `base` plus `extra` bytes."""
    known = batch.ranges.get(register)
    if known is None or known.base is not base or known.mask is not batch.mask:
        if len(batch.ranges) > _MOST_RANGES:
            batch.ranges.clear()
        known = batch.ranges[register] = _Range(batch, base, is_shared)
    region, span = known.region, (known.lowest + extra, known.highest + extra + width)
    is_aligned = (known.leader + extra | known.varying_bits) % width == 0
    if region and is_aligned and span[0] >= 0 and span[1] <= region.size:
        if region.allocation:
            region.note(kind, span)
        offset = known.offset + extra if extra else known.offset
        return [Access(instruction, kind, region, offset, width, batch.mask, span, batch.tick())]
    address = as_type(base, I64) + extra
    address = widen(address) if is_shared else address
    return list(_sort_out(batch, instruction, kind, address, width))


def find(
    batch: Batch, instruction: Instruction, kind: str, width: int, address: Address | None = None
) -> list[Access]:
    """The same for one of its addresses: by default the first, to which `.shared` applies."""
    is_shared = address is None and "shared" in instruction.mods
    operand, extra = address or instruction.addresses[0]
    register = operand.name if type(operand) is Register else ""
    base = batch.registers.get(register)  # as it is, so that its range is recognised
    base = reader(operand, I64)(batch.registers) if base is None else base
    return locate(batch, instruction, kind, base, width, extra, is_shared, register)


def only_shared(batch: Batch, found: list[Access]) -> list[Access]:
    """Those that are in shared memory. The rest are reported."""
    for access in found:
        if access.region.space != "shared":
            name = access.instruction.op.removeprefix("cp.async.").partition(".")[0]
            line, who = access.instruction.line, batch.spread(access.mask)
            batch.report(Rule.IN_SHARED, line, who, access.region, name=name)
    return [access for access in found if access.region.space == "shared"]


def tell(batch: Batch, access: Access) -> None:
    by_unit = access.instruction.opcode.by_unit
    for watcher in batch.run.watchers:
        (watcher.unit_access if by_unit else watcher.access)(batch, access)


def fetch(batch: Batch, reads: list[Access], dtype: Type, count: int) -> list[Array]:
    """Read `count` neighbouring elements for each thread. A faulty access gets zeros."""
    results: list[Array] = []
    for access in reads:
        values = access.region.gather_several(access.offset, dtype, count, batch.shape)
        tell(batch, access)
        if access.mask is not batch.mask and access.mask is not None:
            others = results or [uniform(0, dtype)] * count
            values = [np.where(access.mask, *pair) for pair in zip(values, others, strict=True)]
        results = values
    return results or [uniform(0, dtype)] * count


def fetch_pieces(batch: Batch, reads: list[Access], width: int) -> Array:
    """The same for pieces of so many bytes, whose words lie along a third axis."""
    dtype = BITS[min(width, 8)]
    words = fetch(batch, reads, dtype, width // dtype.itemsize)
    return np.stack([spread(word, batch.shape) for word in words], axis=-1)


@implements("ld ldu", Effect.LOAD, Role.LOAD)
def load(instruction: Instruction) -> Step:
    dtype, results, width = TYPES[instruction.mods[-1]], instruction.writes, instruction.width
    return lambda batch: batch.write_all(
        results, fetch(batch, find(batch, instruction, "read", width), dtype, len(results))
    )


def elements(batch: Batch, access: Access, dtype: Type) -> Array:
    """The element of `region.view(dtype)` for each thread that takes part, in thread order."""
    positions = access.region.positions(access.offset, batch.shape)
    return pick(positions, access.mask, batch.shape) // dtype.itemsize


def about_to_write(batch: Batch, access: Access, dtype: Type, count: int = 1) -> Array:
    """The same elements, once they and those that follow them are noted as written."""
    region, indices = access.region, elements(batch, access, dtype)
    region.will_change()
    if region.shadow:
        bits, region.is_examined = region.shadow.view(BITS[dtype.itemsize]), False
        for i in range(count):
            bits[indices + i if i else indices] = 0
    return indices


def put(batch: Batch, writes: list[Access], values: Sequence[Array]) -> None:
    """Write these neighbouring elements for each thread."""
    dtype = values[0].dtype
    batch.run.changes += 1
    for access in writes:
        tell(batch, access.with_values(values))
        indices, view = about_to_write(batch, access, dtype, len(values)), access.region.view(dtype)
        for i, value in enumerate(values):
            view[indices + i if i else indices] = pick(value, access.mask, batch.shape)


def put_pieces(batch: Batch, writes: list[Access], pieces: Array) -> None:
    """Write an equal share of these bytes for each thread."""
    put(batch, writes, list(pieces.view(U32).reshape(*batch.shape, -1).transpose(2, 0, 1)))


@implements("st", Effect.STORE, Role.STORE, data=ALL)
def store(instruction: Instruction) -> Step:
    dtype, width = TYPES[instruction.mods[-1]], instruction.width
    readers = [reader(arg, dtype) for arg in instruction.args[: instruction.vector]]
    return lambda batch: put(
        batch, find(batch, instruction, "write", width), [read(batch.registers) for read in readers]
    )


@implements("cvta", Effect.COMPUTE, Role.CAST, data=ALL, cost={}, **KEEPS_VALUE)
def convert_address(instruction: Instruction) -> Step:
    """`cvta` converts to or from an ordinary address. Only shared ones differ here."""
    read, mods = reader(instruction.args[0], I64), instruction.mods
    convert = (shorten if "to" in mods else widen) if "shared" in mods else same
    return lambda batch: batch.write(instruction.writes[0], convert(read(batch.registers)))


@runs("isspacep", Effect.COMPUTE, takes=[I64], data=ALL, cost={Pipe.INTEGER: 1})
def test_space(batch: Batch, instruction: Instruction, address: Array) -> Array:
    return batch.is_in(instruction.mods[0], address)
