"""Which lane, register and address an element of a fragment has, in each matrix instruction."""

import functools
from typing import NamedTuple

import numpy as np

from .....runtime.specs import WARP
from ....ptx.opcodes import Role
from ...engine.events import at
from ...isa.matrices import products, squares, transfers
from ...isa.matrices.fragments import Fragment
from .log import Done, Hop, Lost

LOADS = (Role.SQUARES_LOAD, Role.FRAGMENT_LOAD)
_SQUARE = squares.stacked(1)
_transfer = functools.lru_cache(maxsize=256)(transfers.Transfer)
_operands = functools.lru_cache(maxsize=256)(products.operands)


class Slot(NamedTuple):
    """Some bytes of one thread's register."""

    done: Done
    register: int  # counted among the instruction's arguments, or its results
    start: int = 0


def _element(matrix: Fragment, slot: Slot) -> tuple[int, int]:
    """The row and the column of what a slot holds."""
    byte = slot.register % matrix.registers * matrix.word.itemsize + slot.start
    number = matrix.held[slot.done.place[1] % WARP, byte // matrix.dtype.itemsize]
    return divmod(int(number), matrix.columns)


def _slot(done: Done, matrix: Fragment, row: int, column: int, first: int = 0) -> Slot:
    """Where this thread's warp holds an element, if the fragment begins at operand `first`."""
    lane, i = np.argwhere(matrix.held == row * matrix.columns + column)[0].tolist()
    register, start = divmod(i * matrix.dtype.itemsize, matrix.word.itemsize)
    return Slot(done.lane(lane), first + register, start)


def _load(done: Done, piece: int, inside: int, cell: tuple[int, int]) -> Hop:
    """That of a byte of one of the pieces which the lanes of a warp read, 32 at a time."""
    done = done.lane(piece % WARP)
    access = done.accesses(is_store=False)[piece // WARP]
    return Hop(done, False, access.region, at(access.offset, done.place) + inside, cell)


def _in_square(done: Done, square: int, line: int, position: int) -> Hop:
    return _load(done, square * squares.SIDE + line, 2 * position, (line, position))


def loaded_from(slot: Slot, size: int) -> Hop:
    """Where in memory `ldmatrix` or `wmma.load` found the element that it put in a slot."""
    if (instruction := slot.done.instruction).role is Role.SQUARES_LOAD:
        if size > 2:
            raise Lost
        cell = _element(_SQUARE, slot)[:: -1 if "trans" in instruction.mods else 1]
        return _in_square(slot.done, slot.register, *cell)
    matrix, pieces = _transfer(instruction).matrix, _transfer(instruction).pieces
    if size != matrix.dtype.itemsize:
        raise Lost
    row, column = _element(matrix, slot)
    piece, i = np.argwhere(pieces.elements == row * matrix.columns + column)[0].tolist()
    line, start = int(pieces.lines[piece]), int(pieces.starts[piece])
    return _load(slot.done, piece, i * size, (line, start // size + i))


def offset_in(load: Done, line: int, position: int, stride: int | None = None) -> int:
    """Where a cell lies, in the square or the fragment of which this thread loaded a part.

    `stride` replaces the bytes from one line of a WMMA fragment to the next.
    """
    if load.instruction.role is Role.SQUARES_LOAD:
        return _in_square(load, load.place[1] % WARP // squares.SIDE, line, position).offset
    itemsize = _transfer(load.instruction).matrix.dtype.itemsize
    stride = stride or leading_dimension(load) * itemsize
    return _load(load, 0, line * stride + position * itemsize, (line, position)).offset


def leading_dimension(load: Done) -> int:
    """That which a WMMA load was passed, in elements."""
    args = load.event.args
    return int(at(args[-1], load.place)) if args else _transfer(load.instruction).pieces.line_length


def stored_from(store: Hop, size: int) -> Slot:
    """The argument of `wmma.store` that a thread put in memory."""
    done, transfer = store.done, _transfer(store.done.instruction)
    for number, access in enumerate(done.accesses(is_store=True)):
        inside = store.offset - at(access.offset, done.place)
        if 0 <= inside < access.width and size == transfer.matrix.dtype.itemsize:
            element = transfer.pieces.elements[number * WARP + done.place[1] % WARP, inside // size]
            return _slot(done, transfer.matrix, *divmod(int(element), transfer.matrix.columns))
    raise Lost


def exchanged_from(slot: Slot) -> Slot:
    """The argument of a shuffle, or of `movmatrix`, that ends up in a slot of its result."""
    event, (row, thread) = slot.done
    if event.lanes is None:
        line, position = _element(_SQUARE, slot)
        return _slot(slot.done, _SQUARE, position, line)
    warp = (row * event.stage.shape[1] + thread) // WARP
    source = slot.done.lane(at(np.atleast_2d(event.lanes), (warp, thread % WARP)))
    if not event.has(source.place):
        raise Lost
    return Slot(source, 0, slot.start)


def dot_product(slot: Slot) -> list[list[tuple[Slot, str]]]:
    """The addends of one sum of a matrix product, each as its factors and their PTX types.

    They are the products of a row of A and a column of B, and last an element of C.
    """
    d, a, b, c = _operands(slot.done.instruction)
    row, column = _element(d.matrix, slot)

    def factor(operand: products.Operand, i: int, j: int) -> tuple[Slot, str]:
        return _slot(slot.done, operand.matrix, i, j, operand.first), operand.kind

    pairs = [[factor(a, row, k), factor(b, column, k)] for k in range(a.matrix.columns)]
    return [*pairs, [factor(c, row, column)]]
