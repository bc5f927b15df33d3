"""`wmma.load` and `wmma.store`, which move a fragment between memory and registers.

The lanes share out the matrix in pieces of 16 bytes, one strip of columns after another. These go
through `accesses` like any other load or store, and so are checked and counted in the same way.
"""

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.instruction import Immediate, Instruction
from ....ptx.opcodes import Effect, Role, implements
from ....ptx.values import I64, TYPES, reader
from ...engine.batch import Batch, Step
from ...engine.events import Mask, Rule, at, both, first
from ...engine.regions import widen
from .. import accesses
from .fragments import ELEMENTS, Fragment, fragment, take_shape, warp_wide, whole_warps
from .products import WMMA_SHAPES

_PIECE = 16  # bytes
_STRIP = 8  # elements
_ALIGNMENT = 32  # bytes


class _Pieces:
    """How a fragment lies in memory, in lines that are its rows or its columns."""

    def __init__(self, matrix: Fragment, by_columns: bool) -> None:
        numbers = np.arange(matrix.rows * matrix.columns).reshape(matrix.rows, matrix.columns)
        numbers, size = numbers.T if by_columns else numbers, matrix.dtype.itemsize
        self.line_length = numbers.shape[1]  # in elements
        count = min(_PIECE // size, self.line_length)
        strip = min(max(_STRIP, count), self.line_length)
        strips = np.arange(numbers.size).reshape(len(numbers), -1, strip)
        places = strips.swapaxes(0, 1).reshape(-1, count)
        self.width = count * size  # of a piece, in bytes
        # Each piece's line, its first byte in that line, and its elements' numbers
        self.lines, self.starts = np.divmod(places[:, 0] * size, self.line_length * size)
        self.elements = numbers.ravel()[places]


class Transfer:
    """One `wmma.load` or `wmma.store`."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction, self.is_load = instruction, instruction.op == "wmma.load"
        modifiers = warp_wide(instruction)
        role, order = modifiers.require(("a", "b", "c", "d")), modifiers.require(("row", "col"))
        shape, kind = take_shape(modifiers, WMMA_SHAPES), modifiers.require(ELEMENTS)
        self.is_shared = modifiers.take(("shared", "global")) == "shared"
        modifiers.finish()
        self.matrix = fragment(role, shape, kind)
        self.pieces = _Pieces(self.matrix, by_columns=(order == "col") != (role == "b"))
        # One fragment of bytes may start where the last one ends, as in NVIDIA's own sample.
        self.alignment = self.pieces.width if kind in ("s8", "u8") else _ALIGNMENT
        has_stride = len(instruction.args) > (0 if self.is_load else self.matrix.registers)
        stride = instruction.args[-1] if has_stride else Immediate(self.pieces.line_length)
        self.read_stride = reader(stride, TYPES["s32"])
        self.read_pointer = reader(instruction.addresses[0].base, I64)
        self.collect = self.matrix.collector(instruction.args)

    def sound_threads(self, batch: Batch, pointer: Array, stride: Array) -> Mask:
        """The threads whose warps may use this pointer, and this stride in bytes."""
        instruction = self.instruction
        mask = whole_warps(batch, instruction)

        def stop(rule: Rule, wrong: Array) -> Array:
            """Report the threads that are wrong, and return those of the other warps."""
            if not (who := batch.spread(both(mask, wrong))).any():
                return batch.spread(mask)
            address, bytes_apart = at(pointer, first(who)), at(stride, first(who))
            region = batch.run.memory.find(address)
            facts = {"offset": address - (region.address if region else 0), "stride": bytes_apart}
            batch.report(rule, instruction.line, who, region, caller=instruction.caller, **facts)
            return both(mask, ~batch.warps(who).any(axis=1).repeat(WARP).reshape(batch.shape))

        if (private := batch.is_in("local", pointer)).any():
            mask = stop(Rule.FRAGMENT_SPACE, private)
        for value in (pointer, stride):
            if value.shape[1] > 1 and (differs := value != value[:, ::WARP].repeat(WARP, 1)).any():
                mask = stop(Rule.SAME_FRAGMENT, differs)
        if (crooked := stride % self.pieces.width != 0).any():
            mask = stop(Rule.FRAGMENT_STRIDE, crooked)
        if (crooked := pointer % self.alignment != 0).any():
            mask = stop(Rule.FRAGMENT_POINTER, crooked)
        return mask

    def move(self, batch: Batch, matrices: Array, address: Array, numbers: Array) -> None:
        """Each running lane moves one piece, which holds a row of these element numbers."""
        instruction, width = self.instruction, self.pieces.width
        kind = "read" if self.is_load else "write"
        targets = accesses.locate(batch, instruction, kind, address, width)
        if self.is_load:
            words = accesses.fetch_pieces(batch, targets, width)
            loaded = words.view(matrices.dtype).reshape(len(matrices), WARP, -1)
            matrices[:, numbers] = loaded[:, : len(numbers)]
        else:
            by_lane = matrices.take(np.resize(numbers, (WARP, numbers.shape[1])), axis=1)
            accesses.put_pieces(batch, targets, by_lane)

    def step(self, batch: Batch) -> None:
        pieces, dtype = self.pieces, self.matrix.dtype
        pointer = self.read_pointer(batch.registers) + self.instruction.addresses[0].offset
        pointer = widen(pointer) if self.is_shared else pointer
        stride = self.read_stride(batch.registers).astype(I64) * dtype.itemsize
        running, sound = batch.mask, self.sound_threads(batch, pointer, stride)
        warps, lane = batch.shape[0] * batch.shape[1] // WARP, np.arange(batch.shape[1]) % WARP
        size = (warps, pieces.elements.size)
        matrices = np.zeros(size, dtype) if self.is_load else self.collect(batch).reshape(size)
        for start in range(0, len(pieces.lines), WARP) if sound is None or sound.any() else ():
            numbers = pieces.elements[start : start + WARP]  # a small fragment leaves lanes idle
            batch.mask = sound if len(numbers) == WARP else both(sound, lane[None] < len(numbers))
            piece = start + lane % len(numbers)
            address = pointer + pieces.lines[piece] * stride + pieces.starts[piece]
            self.move(batch, matrices, address, numbers)
        batch.mask = running
        if self.is_load:
            self.matrix.deal(batch, matrices, self.instruction.writes)


@implements("wmma.load", Effect.LOAD, Role.FRAGMENT_LOAD)
@implements("wmma.store", Effect.STORE, Role.FRAGMENT_STORE, data=slice(-1))
def transfer(instruction: Instruction) -> Step:
    return Transfer(instruction).step
