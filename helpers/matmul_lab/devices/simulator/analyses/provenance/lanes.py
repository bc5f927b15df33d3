"""Which lane, register and address an element of a fragment has, in each matrix instruction."""

import functools
from typing import NamedTuple

import numpy as np

from .....runtime.specs import WARP
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role
from ...engine.events import Access, Place, at
from ...isa.matrices import products, squares, transfers
from ...isa.matrices.fragments import Fragment
from .log import Event, Lost

LOADS = (Role.SQUARES_LOAD, Role.FRAGMENT_LOAD)
_transfer = functools.lru_cache(maxsize=256)(transfers.Transfer)
_operands = functools.lru_cache(maxsize=256)(products.operands)


class Slot(NamedTuple):
    """Some bytes of a register."""

    place: Place  # of the thread that has it
    register: int  # counted among an instruction's arguments, or its results
    start: int


class Cell(NamedTuple):
    """An element of a fragment, as it lies in memory: in a line that is a row or a column."""

    line: int
    position: int  # in that line


class Located(NamedTuple):
    place: Place  # of the thread that reads it from memory
    access: Access
    offset: int
    cell: Cell


def _lane(place: Place, lane: int) -> Place:
    return place[0], place[1] - place[1] % WARP + lane


def _element(matrix: Fragment, slot: Slot) -> tuple[int, int]:
    """The row and the column of what a slot holds."""
    byte = slot.register % matrix.registers * matrix.word.itemsize + slot.start
    number = matrix.held[slot.place[1] % WARP, byte // matrix.dtype.itemsize]
    return divmod(int(number), matrix.columns)


def _slot(matrix: Fragment, row: int, column: int, place: Place, first: int = 0) -> Slot:
    """Where this thread's warp holds an element, if the fragment begins at operand `first`."""
    lane, i = np.argwhere(matrix.held == row * matrix.columns + column)[0].tolist()
    register, start = divmod(i * matrix.dtype.itemsize, matrix.word.itemsize)
    return Slot(_lane(place, lane), first + register, start)


def _accesses(event: Event, place: Place) -> list[Access]:
    return [access for access in event.accesses if access.mask is None or at(access.mask, place)]


def _square_row(event: Event, place: Place, square: int, cell: Cell) -> Located:
    place = _lane(place, square * squares.SIDE + cell.line)
    (access,) = _accesses(event, place)
    return Located(place, access, at(access.offset, place) + 2 * cell.position, cell)


def loaded_from(event: Event, slot: Slot, size: int) -> Located:
    """Where in memory `ldmatrix` or `wmma.load` found the element that it put in a slot."""
    if event.instruction.role is Role.SQUARES_LOAD:
        if size > 2:
            raise Lost
        row, column = _element(squares.stacked(1), slot)
        cell = Cell(column, row) if "trans" in event.instruction.mods else Cell(row, column)
        return _square_row(event, slot.place, slot.register, cell)
    transfer = _transfer(event.instruction)
    matrix, pieces = transfer.matrix, transfer.pieces
    if size != (itemsize := matrix.dtype.itemsize):
        raise Lost
    row, column = _element(matrix, slot)
    piece, i = np.argwhere(pieces.elements == row * matrix.columns + column)[0].tolist()
    place = _lane(slot.place, piece % WARP)
    access = _accesses(event, place)[piece // WARP]
    cell = Cell(int(pieces.lines[piece]), int(pieces.starts[piece]) // itemsize + i)
    return Located(place, access, at(access.offset, place) + i * itemsize, cell)


def offset_in(event: Event, place: Place, cell: Cell, stride: int | None = None) -> int:
    """Where a cell lies, in the square or the fragment of which this thread loaded a part.

    `stride` replaces the bytes from one line of a WMMA fragment to the next.
    """
    if event.instruction.role is Role.SQUARES_LOAD:
        return _square_row(event, place, place[1] % WARP // squares.SIDE, cell).offset
    itemsize, first = _transfer(event.instruction).matrix.dtype.itemsize, _lane(place, 0)
    corner: int = at(_accesses(event, first)[0].offset, first)
    stride = stride or leading_dimension(event, place) * itemsize
    return corner + cell.line * stride + cell.position * itemsize


def leading_dimension(event: Event, place: Place) -> int:
    """That which a WMMA load was passed, in elements."""
    if event.args:
        return int(at(event.args[-1], place))
    return _transfer(event.instruction).pieces.line_length


def stored_from(event: Event, place: Place, offset: int, size: int) -> Slot:
    """The argument of `wmma.store` that this thread put at an offset."""
    transfer = _transfer(event.instruction)
    for number, access in enumerate(_accesses(event, place)):
        inside = offset - at(access.offset, place)
        if 0 <= inside < access.width and size == transfer.matrix.dtype.itemsize:
            element = transfer.pieces.elements[number * WARP + place[1] % WARP, inside // size]
            return _slot(transfer.matrix, *divmod(int(element), transfer.matrix.columns), place)
    raise Lost


def transposed_from(slot: Slot) -> Slot:
    """The argument of `movmatrix` that ends up in a slot of its result."""
    row, column = _element(square := squares.stacked(1), slot)
    return _slot(square, column, row, slot.place)


def dot_product(instruction: Instruction, slot: Slot) -> list[list[tuple[Slot, str]]]:
    """The addends of one sum of a matrix product, each as its factors and their PTX types.

    They are the products of a row of A and a column of B, and last an element of C.
    """
    d, a, b, c = _operands(instruction)
    row, column = _element(d.matrix, slot)

    def factor(operand: products.Operand, *element: int) -> tuple[Slot, str]:
        return _slot(
            operand.matrix, element[0], element[1], slot.place, operand.first
        ), operand.kind

    pairs = [[factor(a, row, k), factor(b, column, k)] for k in range(a.matrix.columns)]
    return [*pairs, [factor(c, row, column)]]
