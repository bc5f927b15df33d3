"""The tensor cores' instructions, which `nvcuda::wmma` compiles to.

A fragment is a small matrix that is spread over the registers of a warp's 32 lanes. It is made of
8 x 8 squares, taken down the columns. Of each square, lane `l` holds two neighbours in row `l / 4`.
A fragment of B is held transposed. CUDA promises no layout; this is that of `mma.m16n8k16`.

In memory, the lanes share out a fragment in pieces of 16 bytes, one square after another. These go
through `accesses` like any other load or store, and so are checked and counted in the same way.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.memory import Array
from ...runtime.specs import WARP
from . import accesses
from .batch import Batch, Step, implements
from .events import Rule, at, both, first, spread
from .instruction import Immediate, Instruction, Operand
from .memory import widen
from .values import I64, TYPES, U32, Type, reader

_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16")
_PIECE = 16  # bytes
_ALIGNMENT = 32  # bytes


@dataclass(frozen=True)
class _Fragment:
    rows: int  # as it is held
    columns: int
    dtype: Type

    @property
    def registers(self) -> int:
        """How many each lane needs. Those of A and B that PTX has beyond these are copies."""
        return self.rows * self.columns * self.dtype.itemsize // (4 * WARP)

    @functools.cached_property
    def held(self) -> Array:
        """For each lane and each `x[i]`, the element's number in the row-major matrix."""
        lane, i = np.ogrid[:WARP, : self.rows * self.columns // WARP]
        across, down = np.divmod(i // 2, self.rows // 8)
        return np.asarray((8 * down + lane // 4) * self.columns + 8 * across + lane % 4 * 2 + i % 2)

    def pieces(self, transposed: bool) -> tuple[Array, Array, Array]:
        """For each piece: its line in memory, its byte in that line, and its elements' numbers."""
        numbers = np.arange(self.rows * self.columns).reshape(self.rows, self.columns)
        numbers = numbers.T if transposed else numbers
        count = _PIECE // self.dtype.itemsize
        starts = [
            (line, square + column)
            for square in range(0, numbers.shape[1], 8)
            for line in range(len(numbers))
            for column in range(0, 8, count)
        ]
        lines, columns = np.array(starts).T
        elements = numbers[lines[:, None], columns[:, None] + np.arange(count)]
        return lines, columns * self.dtype.itemsize, elements

    def collector(self, names: Sequence[Operand]) -> Callable[[Batch], Array]:
        """A function that gives each warp's matrix, from these registers."""
        readers = [reader(name, U32) for name in names[: self.registers]]
        order = np.argsort(self.held, axis=None).reshape(self.rows, self.columns)

        def collect(batch: Batch) -> Array:
            words = np.empty((*batch.shape, len(readers)), U32)
            for i, read in enumerate(readers):
                words[:, :, i] = read(batch.registers)
            return words.view(self.dtype).reshape(-1, order.size).take(order, axis=1)

        return collect

    def deal(self, batch: Batch, matrices: Array, names: Sequence[str]) -> None:
        """Share out each warp's matrix among its lanes' registers."""
        held = matrices.reshape(len(matrices), -1).take(self.held, axis=1)
        words = list(held.view(U32).reshape(*batch.shape, -1).transpose(2, 0, 1).copy())
        batch.write_all(names, words * (len(names) // len(words)))


def dimensions(instruction: Instruction) -> tuple[int, int, int]:
    """M, N and K."""
    (shape,) = set(instruction.mods).intersection(_SHAPES)
    m, n, k = map(int, re.findall(r"\d+", shape))
    return m, n, k


def _fragment(instruction: Instruction, role: str, kind: str) -> _Fragment:
    m, n, k = dimensions(instruction)
    if kind != "f16" and (kind != "f32" or role in "ab"):
        raise KeyError(kind)
    return _Fragment(*{"a": (m, k), "b": (n, k)}.get(role, (m, n)), TYPES[kind])


def _whole_warps(batch: Batch, instruction: Instruction) -> Array | None:
    """The running threads, less any whose warp is not all here."""
    if batch.mask is None:
        return None
    here = batch.warps(batch.mask)
    whole = here.all(axis=1).repeat(WARP).reshape(batch.shape)
    if (partial := batch.mask & ~whole).any():
        row, thread = first(partial)
        lanes = batch.active[row, thread - thread % WARP :][:WARP]
        facts = {"arrived": int(lanes.sum()), "caller": instruction.caller}
        batch.report(Rule.WHOLE_WARP, instruction.line, partial, None, **facts)
        return whole
    return batch.mask


def _sound_threads(
    batch: Batch, instruction: Instruction, pointer: Array, stride: Array
) -> Array | None:
    """The threads whose warps may load or store with this pointer, and this stride in bytes."""
    mask = _whole_warps(batch, instruction)

    def stop(rule: Rule, wrong: Array) -> Array:
        """Report the threads that are wrong, and return those of the other warps."""
        if not (who := batch.spread(both(mask, wrong))).any():
            return batch.spread(mask)
        address, bytes_apart = at(pointer, first(who)), at(stride, first(who))
        region = batch.run.memory.find(address)
        facts = {"offset": address - (region.address if region else 0), "stride": bytes_apart}
        batch.report(rule, instruction.line, who, region, caller=instruction.caller, **facts)
        return both(mask, ~batch.warps(who).any(axis=1).repeat(WARP).reshape(batch.shape))

    for value in (pointer, stride):
        if value.shape[1] > 1 and (differs := value != value[:, ::WARP].repeat(WARP, 1)).any():
            mask = stop(Rule.SAME_FRAGMENT, differs)
    if (crooked := stride % _PIECE != 0).any():
        mask = stop(Rule.FRAGMENT_STRIDE, crooked)
    if (crooked := pointer % _ALIGNMENT != 0).any():
        mask = stop(Rule.FRAGMENT_POINTER, crooked)
    return mask


@implements("wmma.load", "wmma.store")
def transfer(instruction: Instruction) -> Step:
    """`wmma.load` and `wmma.store`."""
    is_load, role = instruction.op == "wmma.load", instruction.mods[0]
    fragment = _fragment(instruction, role, instruction.mods[-1])
    dtype, transposed = fragment.dtype, ("col" in instruction.mods) != (role == "b")
    lines, columns, elements = fragment.pieces(transposed)
    has_stride = len(instruction.args) > (0 if is_load else fragment.registers)
    packed = fragment.rows if transposed else fragment.columns
    read_stride = reader(instruction.args[-1] if has_stride else Immediate(packed), TYPES["s32"])
    read_pointer, collect = (
        reader(instruction.addresses[0].base, I64),
        fragment.collector(instruction.args),
    )

    def step(batch: Batch) -> None:
        pointer = read_pointer(batch.registers) + instruction.addresses[0].offset
        pointer = widen(pointer) if "shared" in instruction.mods else pointer
        stride = read_stride(batch.registers).astype(I64) * dtype.itemsize
        running, sound = batch.mask, _sound_threads(batch, instruction, pointer, stride)
        warps, lane = batch.shape[0] * batch.shape[1] // WARP, np.arange(batch.shape[1]) % WARP
        matrices = np.zeros((warps, elements.size), dtype) if is_load else collect(batch)
        for start in range(0, len(lines), WARP) if sound is None or sound.any() else ():
            numbers = elements[start : start + WARP]  # the smallest fragment has only 16 pieces
            batch.mask = sound if len(numbers) == WARP else both(sound, lane[None] < len(numbers))
            piece = start + lane % len(numbers)
            address = pointer + lines[piece] * stride + columns[piece]
            kind = "read" if is_load else "write"
            targets = accesses.locate(batch, instruction, kind, address, _PIECE)
            if is_load:
                values = accesses.fetch(batch, instruction, targets, dtype, numbers.shape[1])
                loaded = np.array([spread(value, batch.shape) for value in values])
                loaded = loaded.reshape(-1, warps, WARP).transpose(1, 2, 0)
                matrices[:, numbers] = loaded[:, : len(numbers)]
            else:
                words = matrices.reshape(warps, -1).take(numbers, axis=1).view(U32)
                values = list(words.reshape(*batch.shape, -1).transpose(2, 0, 1))
                accesses.put(batch, instruction, targets, values)
        batch.mask = running
        if is_load:
            fragment.deal(batch, matrices, instruction.writes)

    return step


@implements("wmma.mma")
def multiply(instruction: Instruction) -> Step:
    """`wmma.mma`: D = A @ B + C, with each sum rounded once."""
    *_, shape, d_type, c_type = instruction.mods
    if shape not in _SHAPES:  # the inputs have a type other than half
        raise KeyError(instruction.name)
    d = _fragment(instruction, "d", d_type)
    collect_a = _fragment(instruction, "a", "f16").collector(instruction.args[:8])
    collect_b = _fragment(instruction, "b", "f16").collector(instruction.args[8:16])
    collect_c = _fragment(instruction, "c", c_type).collector(instruction.args[16:])

    def step(batch: Batch) -> None:
        _whole_warps(batch, instruction)
        a, b = collect_a(batch).astype(np.float64), collect_b(batch).astype(np.float64)
        d.deal(
            batch, (a @ b.transpose(0, 2, 1) + collect_c(batch)).astype(d.dtype), instruction.writes
        )

    return step
