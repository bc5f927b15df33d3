"""`wgmma`, in which four warps work out D = A @ B + D, for 64 rows and up to 256 columns.

B, and usually A, stay in shared memory, where a descriptor says how they lie. Here the product is
made at once. That it may run on until a `wait_group` is left to `faults.races` and `faults.sums`.
"""

import re
from dataclasses import replace

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP, WARPGROUP
from .....runtime.tilings import PIECE
from ....ptx.instruction import Immediate, Instruction, Operand, names
from ....ptx.opcodes import Effect, Pipe, Role, implements
from ....ptx.values import BITS, BOOL, I64, Type, reader
from ...engine.batch import Batch, Step
from ...engine.events import Rule, spread
from ...engine.regions import middle
from ...engine.tensor_maps import swizzled
from .. import accesses, runs
from ..async_copies import PRODUCTS, track
from .fragments import ELEMENTS, FLOATS, Fragment, numbering, take_shape, warp_wide, whole_warps
from .products import arithmetic

_ROWS, _WARP_ROWS = 64, 16
_CORE = 8  # a core matrix has this many pieces
_SHAPES = [f"m{_ROWS}n{n}k{k}" for n in range(8, 257, 8) for k in (8, 16, 32)]
_SPANS = np.array([PIECE, 128, 64, 32])  # of the swizzle that a descriptor's top two bits name
_A_REGISTERS = 4


def _operands(instruction: Instruction) -> tuple[tuple[Operand, ...], tuple[Operand, ...]]:
    """A's descriptor or its registers; and B's descriptor, followed by the options."""
    args = instruction.args[len(instruction.results) :]
    count = _A_REGISTERS if len(args) in (6, 8, 9) else 1
    return args[:count], args[count:]


def accumulates(instruction: Instruction) -> Operand:
    """The operand that says whether the product is added to the sums, or replaces them."""
    return _operands(instruction)[1][1]


def in_registers(instruction: Instruction) -> list[str]:
    """The sums, and A if it is not in shared memory."""
    a = _operands(instruction)[0]
    return instruction.writes + (names(a) if len(a) > 1 else [])


def flops(instruction: Instruction) -> int:
    """Each thread's share of a product's floating-point operations."""
    m, n, k = map(int, re.findall(r"\.m(\d+)n(\d+)k(\d+)", instruction.name)[0])
    return 0 if "s32" in instruction.mods else 2 * m * n * k // WARPGROUP


def _offsets(descriptor: Array, rows: int, is_transposed: bool) -> Array:
    """Where in shared memory each piece of an operand lies: by rows, or if transposed by k."""
    start, leading, stride = ((descriptor >> shift & 0x3FFF) * PIECE for shift in (0, 16, 32))
    span = _SPANS[descriptor >> 62 & 3]
    is_plain, pieces = span == PIECE, np.arange(2 * rows)
    if is_transposed:
        k, piece = np.divmod(pieces, rows // _CORE)
        across, down = np.where(is_plain, stride, leading), np.where(is_plain, leading, stride)
        offset = piece * PIECE % span + piece * PIECE // span * across
        offset += k % _CORE * span + k // _CORE * down
    else:
        row, piece = np.divmod(pieces, 2)
        offset = row % _CORE * span + row // _CORE * stride
        offset += piece * np.where(is_plain, leading, PIECE)
    base = (descriptor >> 49 & 7) << 7  # for a swizzle whose pattern starts at an odd place
    return np.asarray(swizzled(start + offset - base, span) + base)


class _Product:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction, modifiers = instruction, warp_wide(instruction)
        _, self.n, k = take_shape(modifiers, _SHAPES)
        kinds = [modifiers.require(ELEMENTS) for _ in "dab"]
        self.multiply = arithmetic(modifiers, kinds, k)
        modifiers.finish()
        sums, self.a_type, self.b_type = (ELEMENTS[kind] for kind in kinds)
        self.sums = Fragment(_WARP_ROWS, self.n, sums, numbering(_WARP_ROWS, self.n, 2, _WARP_ROWS))
        self.collect_sums = self.sums.collector(instruction.args)
        self.a, (self.b, adds, *options) = _operands(instruction)
        self.read_adds = reader(adds, BOOL)
        held = numbering(_WARP_ROWS, k, 4 // self.a_type.itemsize, _WARP_ROWS)
        self.collect_a = Fragment(_WARP_ROWS, k, self.a_type, held).collector(self.a)
        values = [option.value for option in options if isinstance(option, Immediate)]
        self.negates = kinds[1] in FLOATS and values[0] != values[1]
        self.transposes = [False, False, *map(bool, values[2:])][-2:]

    def fetch(
        self,
        batch: Batch,
        whole: Array,
        operand: Operand,
        rows: int,
        dtype: Type,
        is_transposed: bool,
    ) -> Array:
        """An operand from shared memory, with k last, for each of the `whole` warpgroups."""
        instruction, groups = self.instruction, whole.shape[1]
        given = spread(reader(operand, I64)(batch.registers), batch.shape)[:, : groups * WARPGROUP]
        given = given.reshape(-1, groups, WARPGROUP)
        descriptor = given[:, :, :1]
        threads = np.arange(groups)[:, None] * WARPGROUP + np.arange(2 * rows) % WARPGROUP
        engine = batch.lanes_for(threads.reshape(1, -1), whole.repeat(2 * rows, axis=1))
        if (differs := whole[:, :, None] & (given != descriptor)).any():
            who = np.zeros(batch.shape, bool)
            who[:, : groups * WARPGROUP] = differs.reshape(len(who), -1)
            batch.report(Rule.SAME_FRAGMENT, instruction.line, who, None, is_descriptor=True)
        # A descriptor has room only for an offset, so the array is the one in which that falls.
        regions = sorted(batch.run.memory.in_space("shared"), key=lambda region: region.start)
        windows = np.array([0, *(middle(region.number) for region in regions)])
        starts = [region.start for region in regions]
        window = windows[np.searchsorted(starts, (descriptor & 0x3FFF) * PIECE, side="right")]
        address = (window + _offsets(descriptor, rows, is_transposed)).reshape(engine.shape)
        targets = accesses.locate(engine, instruction, "read", address, PIECE)
        pieces = accesses.fetch_pieces(engine, targets, PIECE)
        elements = pieces.view(dtype).reshape(*whole.shape, -1)[whole]
        if is_transposed:
            return elements.reshape(len(elements), -1, rows).swapaxes(1, 2)
        return elements.reshape(len(elements), rows, -1)

    def step(self, batch: Batch) -> None:
        present = batch.spread(whole_warps(batch, self.instruction, WARPGROUP))
        whole = present[:, : batch.shape[1] // WARPGROUP * WARPGROUP : WARPGROUP]
        if not whole.any():
            return
        warps, began = present[:, ::WARP].ravel(), batch.run.time
        if len(self.a) == 1:
            a = self.fetch(batch, whole, self.a[0], _ROWS, self.a_type, self.transposes[0])
        else:
            a = self.collect_a(batch)[warps].reshape(int(whole.sum()), _ROWS, -1)
        b = self.fetch(batch, whole, self.b, self.n, self.b_type, self.transposes[1])
        track(batch, PRODUCTS, began, present)
        if self.negates:
            a = (a.view(BITS[a.itemsize]) ^ 1 << 8 * a.itemsize - 1).view(a.dtype)
        sums = self.collect_sums(batch)
        sums[~batch.warps(self.read_adds(batch.registers))[:, 0]] = 0
        made = self.multiply(a, b, sums[warps].reshape(len(a), _ROWS, -1))
        sums[warps] = made.reshape(-1, _WARP_ROWS, self.n)
        self.sums.deal(batch, sums, self.instruction.writes)


@implements(
    "wgmma.mma_async",
    Effect.LOAD,
    Role.ASYNC_PRODUCT,
    expand=lambda i: [replace(i, args=(*i.results, *i.args))],  # it adds to its results
    by_unit=True,
    is_async=True,
    by_warpgroup=True,
    cost={Pipe.TENSOR: 1},
    flops=flops,
    weight=16,
)
def multiply(instruction: Instruction) -> Step:
    return _Product(instruction).step


@runs("wgmma.fence", Effect.ORDER, Role.PRODUCT_FENCE, takes=[], by_warpgroup=True)
def fence(batch: Batch, instruction: Instruction) -> None:
    """Here registers are always in order. That a kernel needs it is left to `faults.sums`."""
