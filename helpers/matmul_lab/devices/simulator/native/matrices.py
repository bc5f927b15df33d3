"""Trace the tensor cores' instructions. `isa.matrices` has their layouts and their arithmetic."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.instruction import Instruction, Operand
from ...ptx.opcodes import Role, split
from ...ptx.values import BITS, I64, U32, U64
from ..isa.matrices import products, squares, tensor_cores
from ..isa.matrices.fragments import Fragment
from ..isa.matrices.transfers import Transfer
from .records import ALL_LANES, LANES, PLANE, Mode
from .sites import Member, Site, Sites, to_words
from .tracing import Function, Library, Stack, Value
from .warp import Warp

_WIDEST = 8 * WARP  # bytes of one register of a warp


def _elements(words: Sequence[Any], dtype: Any) -> list[Any]:
    """The numbers in some registers, in order."""
    size = dtype.itemsize
    shifts = range(0, max(8 * words[0].itemsize, 8 * size), 8 * size)
    return [(word >> shift).astype(BITS[size]).view(dtype) for word in words for shift in shifts]


def _words(elements: Sequence[Any]) -> list[Any]:
    return list(elements) if elements[0].itemsize >= 4 else list(to_words(elements))


def _pick(layers: Sequence[Value], held: np.ndarray, wanted: np.ndarray) -> Value:
    """Each lane's wanted element, where lane l has element `held[l, i]` in layer i."""
    lanes, which = np.divmod(np.argsort(held, axis=None)[wanted], held.shape[1])
    first, *others = np.unique(which)
    picked = layers[first].shuffle(lanes)
    for layer in others:
        picked = picked.shuffle(np.where(which == layer, WARP + lanes, LANES), layers[layer])
    return picked


def _rearranged(layers: Sequence[Value], held: np.ndarray, wanted: np.ndarray) -> list[Value]:
    return [_pick(layers, held, column) for column in wanted.T]


class _Factor(Stack):
    """A or B, as its lanes hold it, with the row of it that each lane's sum is made from."""

    def __init__(self, layers: Sequence[Value], matrix: Fragment, rows: np.ndarray) -> None:
        super().__init__(layers)
        self.held, self.shape = matrix.held, (1, matrix.rows, matrix.columns)
        self.wanted = rows[:, None] * matrix.columns + np.arange(matrix.columns)

    def __getitem__(self, index: Any) -> "_Factor":
        """Only `[:, :, terms]`."""
        part = self.like(self.layers)
        assert isinstance(part, _Factor)
        part.wanted = self.wanted[:, index[2]]
        return part

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not tensor_cores.by_term:
            return super().__array_function__(function, types, args, options)
        return [Stack(_rearranged(each.layers, each.held, each.wanted)) for each in args]


@functools.cache
def _multiplier(name: str) -> Library:
    """Its function takes a buffer with the registers of A, B and C, and puts D after them."""
    instruction, f = Instruction(*split(name)), Function("multiply", (U64, 1))
    (d, *inputs), places = (o.matrix for o in products.operands(instruction)), iter(range(64))
    a, b, c = (
        _elements(
            [f.load(f.args[0] + next(places) * _WIDEST, m.word, WARP) for _ in range(m.registers)],
            m.dtype,
        )
        for m in inputs
    )
    multiply, sums = products.product_of(instruction).multiply, []
    for held, start in zip(d.held.T, c, strict=True):
        rows, columns = np.divmod(held, d.columns)
        sums.append(multiply(_Factor(a, inputs[0], rows), _Factor(b, inputs[1], columns), start))  # type: ignore[arg-type]
    for word in _words(sums):
        f.store(f.args[0] + next(places) * _WIDEST, word)
    f.leave()
    return Library([f])


def _registers(warp: Warp, matrix: Fragment, operands: Sequence[Operand]) -> list[Value]:
    held = operands[: matrix.registers]
    return [warp.f.value(warp.read(operand, matrix.word), None, WARP) for operand in held]


def _deal(warp: Warp, instruction: Instruction, words: Callable[[], list[Any]]) -> None:
    if names := instruction.writes:  # an outline has none
        warp.write_all(names, (made := words()) * (len(names) // len(made)))


def multiply(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    warp.fail_if(~warp.bits)
    if not instruction.results:
        return
    (d, _, _), *inputs = products.operands(instruction)
    words = [w for m, _, first in inputs for w in _registers(warp, m, instruction.args[first:])]
    buffer = sites.buffer(warp, (len(words) + d.registers) * _WIDEST // PLANE)
    for i, word in enumerate(words):
        warp.f.store(buffer + i * _WIDEST, word)
    warp.call(_multiplier(instruction.name).entry, buffer)
    for i, name in enumerate(instruction.writes, len(words)):
        warp.defer(name, functools.partial(warp.f.load, buffer + i * _WIDEST, d.word, WARP))


def _whole_words(numbers: np.ndarray, size: int) -> np.ndarray | None:
    """The same table for words of 32 bits, if each holds neighbours. Those move more quickly."""
    if size >= 4:
        return None
    groups = numbers.reshape(len(numbers), -1, 4 // size)
    is_whole = (
        groups == groups[:, :, :1] // (4 // size) * (4 // size) + np.arange(4 // size)
    ).all()
    return groups[:, :, 0] // (4 // size) if is_whole else None


def _exchange(words: list[Value], dtype: Any, held: np.ndarray, wanted: np.ndarray) -> list[Any]:
    """Registers whose elements are `wanted`, from those whose elements are `held`."""
    tables = _whole_words(held, dtype.itemsize), _whole_words(wanted, dtype.itemsize)
    if tables[0] is not None and tables[1] is not None:
        return _rearranged(words, tables[0], tables[1])
    return _words(_rearranged(_elements(words, dtype), held, wanted))


def _planes(warp: Warp, buffer: Value, width: int, size: int) -> list[Value]:
    words = [warp.f.load(buffer + i * PLANE, U32, WARP) for i in range(width // 4)]
    pairs = zip(words[::2], words[1::2], strict=False)
    return [low.astype(U64) | high.astype(U64) << 32 for low, high in pairs] if size == 8 else words


def _numbered(elements: np.ndarray) -> np.ndarray:
    """A row for every lane. Those that move nothing get numbers that nobody wants."""
    spare = np.arange(elements.size, WARP * elements.shape[1]).reshape(-1, elements.shape[1])
    return np.concatenate([elements, spare])


def load_squares(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    warp.fail_if(~warp.bits)
    rows, buffer = squares.Rows(instruction, "read"), sites.buffer(warp, 4)
    site, matrix = sites.single("read", instruction, 16), rows.squares
    address = sites.address(warp, instruction.addresses[0], site.is_short)
    sites.access(warp, site, address, buffer, warp.bits & 2**matrix.rows - 1)
    numbers = np.arange(matrix.rows * squares.SIDE)[None]
    held = _numbered(rows.turned(numbers).reshape(matrix.rows, -1))
    words = functools.partial(_planes, warp, buffer, 16, 2)
    _deal(warp, instruction, lambda: _exchange(words(), matrix.dtype, held, matrix.held))


def transfer(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    f, job = warp.f, Transfer(instruction)
    pieces, matrix, size = job.pieces, job.matrix, job.matrix.dtype.itemsize
    pointer = f.value(sites.address(warp, instruction.addresses[0], job.is_shared))
    stride = f.value(job.read_stride(warp.registers).astype(I64) * size, pointer.dtype)  # type: ignore[arg-type]
    is_wrong = (pointer != pointer[0]) | (stride != stride[0]) | (stride & pieces.width - 1 != 0)
    is_wrong = is_wrong | (pointer & job.alignment - 1 != 0)
    if not job.is_shared:
        is_wrong = is_wrong | warp.is_in("local", pointer)
    warp.fail_if(warp.lanes_of(is_wrong) | ~warp.bits)
    action, buffers = "read" if job.is_load else "write", []
    for start in range(0, len(pieces.lines), WARP):
        numbers = pieces.elements[start : start + WARP]
        piece = start + LANES % len(numbers)
        lines, starts = (
            each[piece].astype(pointer.dtype) for each in (pieces.lines, pieces.starts)
        )
        buffers.append(sites.buffer(warp, 4))
        if not job.is_load and sites.mode is not Mode.OUTLINE:
            words, wanted = _registers(warp, matrix, instruction.args), numbers[piece - start]
            for i, word in enumerate(to_words(_exchange(words, matrix.dtype, matrix.held, wanted))):
                f.store(buffers[-1] + i * PLANE, word)
        site = Site(action, [Member(instruction, 0)], pieces.width, job.is_shared)
        address = pointer[0] + lines * stride[0] + starts
        sites.access(warp, site, address, buffers[-1], warp.bits & ALL_LANES >> WARP - len(numbers))

    def loaded() -> list[Any]:
        words = [word for buffer in buffers for word in _planes(warp, buffer, pieces.width, size)]
        held = np.hstack([_numbered(part) for part in np.split(pieces.elements, len(buffers))])
        return _exchange(words, matrix.dtype, held, matrix.held)

    _deal(warp, instruction, loaded)


TRACERS = {
    Role.PRODUCT: multiply,
    Role.SQUARES_LOAD: load_squares,
    Role.FRAGMENT_LOAD: transfer,
    Role.FRAGMENT_STORE: transfer,
}
