"""Hopper's copy engine, TMA: `cp.async.bulk`, with or without a tensor map.

One thread asks for a copy, and the engine moves it in pieces of 16 bytes. Here it lands at once.
What it promises is weaker, and `faults.races` holds the kernel to that: a copy into shared memory
is done only for those who have waited on its mbarrier, and one out of it only after a `wait_group`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....runtime.memory import Array
from ....runtime.tilings import MAP_BYTES, PIECE, Tiling
from ...ptx.instruction import Instruction, Operand
from ...ptx.opcodes import Role, implements
from ...ptx.values import I64, TYPES, U32, Type, reader, uniform
from ..engine.batch import Batch, Step
from ..engine.events import Rule, at, first, spread
from ..engine.regions import in_block, widen
from ..engine.tensor_maps import piece_bytes, pieces_of
from . import accesses, atomic_updates, atomics, mbarriers
from .arithmetic.modifiers import Modifiers
from .async_copies import BULK_READS, BULK_WRITES, track

_BOX_ALIGNMENT = 128  # bytes
_LARGEST = 1 << 18  # bytes; a longer copy has by then run off the end of shared memory
_REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_ELEMENTS = (*TYPES, "bf16")
_NAN = 0x7FF7_7FF7_7FF7_7FF7  # in a float of any width


@dataclass(frozen=True)
class Pieces:
    """What one thread of each block copies. Each array has a column for each piece."""

    target: Array  # addresses
    source: Array
    present: Array  # which pieces the copy has
    inside: Array  # which of those lie inside the tensor
    kind: str  # of the elements, for a reduction
    width: int = PIECE  # bytes
    fill: int = 0  # the bits of each word that lies outside


def _issuers(batch: Batch) -> Iterator[Batch]:
    """Views with one column: the first running thread of each block, then the second, and so on."""
    left = batch.active.copy()
    while (rows := left.max(axis=1, keepdims=True)).any():
        threads = left.argmax(axis=1)[:, None]
        np.put_along_axis(left, threads, False, axis=1)
        yield batch.lanes_for(threads, rows, is_async=False)


def _value(issuer: Batch, operand: Operand, dtype: Type = I64) -> Array:
    values = spread(reader(operand, dtype)(issuer.registers), issuer.whole.shape)
    return np.take_along_axis(values, issuer.threads, axis=1).astype(I64)


class Copy:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction, modifiers = instruction, Modifiers(instruction.op, instruction.mods)
        self.spaces = [modifiers.require(("shared", "global")) for _ in range(2)]  # to, and from
        axes = [f"{n}d" for n in range(1, 6)]
        self.axes = int(modifiers.require(axes)[0]) if modifiers.has("tensor") else 0
        self.is_multicast, self.is_load = modifiers.has("multicast"), self.spaces[1] == "global"
        self.reduction, self.kind = modifiers.take(_REDUCTIONS), modifiers.take(_ELEMENTS)
        modifiers.finish(allowing=("tile", "mbarrier", "bulk_group", "L2", "noftz"))

    def address(self, issuer: Batch, which: int) -> Array:
        """Of the target, the source or the barrier."""
        base, offset = self.instruction.addresses[which]
        address = _value(issuer, base) + offset
        return widen(address) if [*self.spaces, "shared"][which] == "shared" else address

    def require_multiple(self, issuer: Batch, values: Array, unit: int, what: str) -> None:
        facts = {"what": what, "excess": values % unit, "unit": unit}
        issuer.require(Rule.BULK_ALIGNED, self.instruction.line, values % unit != 0, None, **facts)

    def tiling(self, issuer: Batch, address: int) -> Tiling | None:
        region, tiling = issuer.run.memory.find(address), None
        if region and region.space not in ("local", "shared") and address >= region.address:
            tiling = Tiling.unpack(region.data[address - region.address :][:MAP_BYTES].tobytes())
        if tiling and len(tiling.shape) == self.axes:
            return tiling
        facts = {"axes": self.axes, "has": len(tiling.shape) if tiling else 0}
        issuer.report(Rule.TENSOR_MAP, self.instruction.line, issuer.active, region, **facts)
        return None

    def pieces(self, issuer: Batch) -> Iterator[Pieces]:
        """While each is in use, the issuer's mask has only the blocks that it is for."""
        target, source = self.address(issuer, 0), self.address(issuer, 1)
        args, running = self.instruction.args, issuer.active
        if not self.axes:
            size = _value(issuer, args[0], U32)
            self.require_multiple(issuer, size, PIECE, "size")
            offsets = np.arange(0, max(min(size[running].max(), _LARGEST), 1), PIECE)[None]
            present = running & (offsets < size)
            yield Pieces(target + offsets, source + offsets, present, present, self.kind)
            return
        far, near = (source, target) if self.is_load else (target, source)  # the map, and the box
        corner = [_value(issuer, arg, TYPES["s32"]) for arg in args[: self.axes]]
        for address in np.unique(far[running]).tolist():
            issuer.mask = running & (far == address)
            if tiling := self.tiling(issuer, address):
                self.require_multiple(issuer, near, _BOX_ALIGNMENT, "box")
                self.require_multiple(issuer, corner[0] * tiling.itemsize, PIECE, "corner")
                start = corner[0] - corner[0] % (PIECE // tiling.itemsize)
                there, inside, here = pieces_of(tiling, [start, *corner[1:]], near - near % PIECE)
                present = np.broadcast_to(issuer.mask, here.shape)
                elements = tiling.kind, piece_bytes(tiling), _NAN * tiling.fills_with_nan
                target, source = (here, there) if self.is_load else (there, here)
                yield Pieces(target, source, present, present & inside, *elements)

    def read(self, issuer: Batch, address: Array, pieces: Pieces) -> list[Array]:
        """Each piece as one or two words, which hold the fill outside the tensor."""
        instruction, mask, width = self.instruction, pieces.inside, pieces.width
        engine, dtype = issuer.lanes_for(issuer.threads, mask), TYPES[f"u{8 * min(width, 8)}"]
        targets = accesses.locate(engine, instruction, "read", address, width) if mask.any() else []
        words = accesses.fetch(engine, targets, dtype, width // dtype.itemsize)
        return [np.where(mask, word, np.uint64(pieces.fill).astype(dtype)) for word in words]

    def write(
        self, issuer: Batch, address: Array, mask: Array, words: list[Array], pieces: Pieces
    ) -> None:
        instruction, engine = self.instruction, issuer.lanes_for(issuer.threads, mask)
        if not mask.any():
            return
        verb = "atomic" if self.reduction else "write"
        targets = accesses.locate(engine, instruction, verb, address, pieces.width)
        if not self.reduction:
            return accesses.put(engine, targets, words)
        update = atomic_updates.update(replace(instruction, mods=(self.reduction, pieces.kind)))
        terms = np.stack(words, axis=-1).view(update.dtype).transpose(2, 0, 1)
        for target in targets:
            accesses.tell(engine, target)
            for i, term in enumerate(terms):
                part = target._replace(offset=target.offset + i * update.dtype.itemsize)
                atomics.apply(engine, part, update, [term])

    def deliver(
        self, issuer: Batch, address: Array, pieces: Pieces, words: list[Array], since: int
    ) -> None:
        """Write to the shared memory of each block that is named, and tell its barrier."""
        assert issuer.cluster is not None
        barrier, running = self.address(issuer, 2), issuer.active
        size_of = pieces.present.sum(axis=1, keepdims=True) * pieces.width
        masks, addresses, barriers = running[None], address[None], barrier[None]
        if self.is_multicast:
            named = _value(issuer, self.instruction.args[self.axes or 1], TYPES["u16"])
            if (who := running & (named >> (size := issuer.cluster.shape[1]) != 0)).any():
                facts = {"rank": at(named, first(who)).bit_length() - 1, "size": size}
                issuer.report(Rule.IN_CLUSTER, self.instruction.line, who, None, **facts)
            ranks = np.arange(size).reshape(-1, 1, 1)
            masks = running & (named >> ranks & 1 == 1)
            addresses, barriers = in_block(address, ranks), in_block(barrier, ranks)
        for issuer.mask, there, its_barrier in zip(masks, addresses, barriers, strict=True):
            if issuer.active.any():
                self.write(issuer, there, pieces.present & issuer.active, words, pieces)
                _complete(issuer, self.instruction, its_barrier, size_of, since)
                since = issuer.run.time

    def step(self, batch: Batch) -> None:
        for issuer in _issuers(batch):
            for pieces in self.pieces(issuer):
                began, target = batch.run.time, pieces.target
                words = self.read(issuer, pieces.source, pieces)
                if self.spaces[0] == "shared":
                    self.deliver(issuer, target, pieces, words, began)
                    continue
                who = (batch.threads == issuer.threads) & issuer.active
                track(batch, BULK_READS, began, who)
                began = batch.run.time
                self.write(issuer, target, pieces.inside, words, pieces)
                track(batch, BULK_WRITES, began, who)


def _complete(
    batch: Batch, instruction: Instruction, barrier: Array, size: Array, since: int
) -> None:
    """Tell a barrier that so many bytes have landed, by the accesses since a time."""
    finished = range(since + 1, batch.run.time + 1)
    targets = accesses.locate(batch, instruction, "atomic", barrier, mbarriers.WIDTH)
    mbarriers.signal(batch, accesses.only_shared(batch, targets), expects=-size, finished=finished)


@implements(
    "cp.async.bulk cp.reduce.async.bulk", **mbarriers.ROW, role=Role.BULK_COPY, is_async=True
)
def copy(instruction: Instruction) -> Step:
    return Copy(instruction).step


@implements("st.async", **mbarriers.ROW, is_async=True)
def store(instruction: Instruction) -> Step:
    """A store to another block of the cluster, whose bytes count towards a barrier there."""
    plain, (base, offset) = accesses.store(instruction), instruction.addresses[1]
    read, size = reader(base, I64), uniform(instruction.width, I64)

    def step(batch: Batch) -> None:
        began, barrier = batch.run.time, read(batch.registers) + offset
        plain(batch.lanes_for(batch.threads, batch.active))
        barrier = widen(barrier) if "shared" in instruction.mods else barrier
        _complete(batch, instruction, barrier, size, began)

    return step
