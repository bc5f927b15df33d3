"""Rewrite one instruction at a time, leaving out whatever is known beforehand.

Each result gets a new register that nothing overwrites. So a copy needs no instruction, and a
calculation that has been made once need not be made again.
"""

import functools
import itertools
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

from .. import arithmetic
from ..ptx import Instruction, Symbol, is_number
from ..values import TYPES, U64, as_type, literal
from .known import Path, Value, cell, declared_type

_UNWRITTEN = Value("%unwritten", suspect=True)  # a register that nothing sets


def is_pure(each: Instruction) -> bool:
    """Whether all that an instruction does is to compute its results from its arguments."""
    return each.op in arithmetic.OPERATIONS or each.op in ("cvta", "isspacep")


@functools.lru_cache(maxsize=1 << 14)
def _evaluate(op: str, mods: tuple[str, ...], args: tuple[str, ...]) -> Value:
    function, types = arithmetic.meaning(Instruction(op, mods, ("_",), args))
    return Value("", as_type(function(*map(literal, args, types)), U64).item())


def _may_pass_poison(each: Instruction) -> bool:
    """Whether `checks.undefined` could take a load for part of a struct, and let poison by."""
    return "copy" in each.mods and (len(each.results) > 1 or TYPES[each.mods[-1]].kind == "u")


class Folder:
    """Writes the new code for instructions that do not branch."""

    def __init__(
        self, promoted: Mapping[str, int], symbols: Mapping[str, Symbol], given: Collection[str]
    ) -> None:
        self.cells: dict[str, str] = {}  # with the type of each
        self.reshaped: set[str] = set()  # variables whose bytes are used in pieces of two sizes
        self._promoted, self._symbols, self._given = promoted, symbols, given
        self._pieces: dict[tuple[str, int], range] = {}  # of which each byte is part
        self._done: dict[Hashable, tuple[str, tuple[Value, ...]]] = {}  # where, and the results
        self._serial = itertools.count()

    def fresh(self) -> str:
        return f"%{next(self._serial)}"

    def value(self, path: Path, name: str) -> Value:
        if known := path.values.get(name):
            return known
        return _UNWRITTEN if name in self.cells else Value(name, 0, name not in self._given)

    def spell(self, path: Path, value: Value) -> str:
        """A value as an operand."""
        if not value.base:
            return f"0d{value.offset:016X}"  # bits, which will do for any type
        if not value.offset:
            return value.base
        return self._add(path, value.base, str(value.offset), 0)

    def operand(self, path: Path, name: str) -> str:
        if is_number(name):
            return name
        if name[0] != "!":
            return self.spell(path, self.value(path, name))
        value = self.value(path, name[1:])
        return f"!{value.base}" if value.base else str(int(not value.offset))

    def fold(self, path: Path, each: Instruction) -> None:
        results = self._results(path, each)
        path.values.update(zip(each.results, results, strict=True))

    def _results(self, path: Path, each: Instruction) -> tuple[Value, ...]:
        op, args = each.op, each.args
        if op == "mov" and len(args) == len(each.results) == 1:
            return (self._copy(path, each, each.results[0], self._typed(path, each, args[0])),)
        if op == "cvta" and "shared" not in each.mods:
            return (self._typed(path, each, args[0]),)
        if op == "add" and each.mods in (("s64",), ("u64",)):
            a, b = (self._typed(path, each, arg) for arg in args)
            base = self._add(path, a.base, b.base, each.line) if a.base and b.base else ""
            offset = (a.offset + b.offset) % 2**64
            return (Value(base or a.base or b.base, offset, a.suspect or b.suspect),)
        if op in ("ld", "st") and not is_number(args[0]):
            return self._access(path, each)
        if op == "index":
            self._check_indices(path, each)
            return ()
        if op == "setp" and each.mods[1:] in (("s64",), ("u64",)) and len(each.results) == 1:
            a, b = (self._typed(path, each, arg) for arg in args)
            if a.base == b.base and a.base in self._symbols:  # as in `for (auto& x : array)`
                offsets = str(a.signed_offset + 2**40), str(b.signed_offset + 2**40)
                return (_evaluate(op, each.mods, offsets),)
        operands = tuple(self.operand(path, arg) for arg in args)
        if op in arithmetic.OPERATIONS and len(each.results) == 1 and all(map(is_number, operands)):
            return (_evaluate(op, each.mods, operands),)
        suspect = any(self.value(path, name).suspect for name in each.reads)
        # Addresses are worth remembering. Keeping every product would only fill the memory.
        repeats = is_pure(each) and each.mods[-1][0] != "f"
        key = (op, each.mods, operands, len(each.results)) if repeats else None
        return self._emit(path, each, operands, suspect, key)

    def _typed(self, path: Path, each: Instruction, name: str) -> Value:
        if is_number(name):
            return _evaluate("mov", each.mods[-1:], (name,))
        return self.value(path, name)

    def _emit(
        self, path: Path, each: Instruction, args: tuple[str, ...], suspect: bool, key: Hashable
    ) -> tuple[Value, ...]:
        """Write an instruction, unless every thread here has run one with the same key."""
        if (done := self._done.get(key)) and done[0] in path.passed:
            return done[1]
        names = tuple(self.fresh() for _ in each.results)
        path.code.append(replace(each, results=names, args=args))
        results = tuple(Value(name, 0, suspect) for name in names)
        if key:
            self._done[key] = path.label, results
        return results

    def _add(self, path: Path, a: str, b: str, line: int) -> str:
        add = Instruction("add", ("s64",), ("_",), line=line)
        return self._emit(path, add, (a, b), False, (a, "+", b))[0].base

    def _copy(self, path: Path, each: Instruction, register: str, value: Value) -> Value:
        """The same value, unless it is extended to fill a wider register."""
        kind = each.mods[-1]
        if register[0] != "%" or TYPES[declared_type(register)].itemsize <= TYPES[kind].itemsize:
            return value
        if not value.base:
            return _evaluate("mov", (kind,), (self.spell(path, value),))
        move = Instruction("mov", (kind,), ("_",), line=each.line)
        return self._emit(path, move, (self.spell(path, value),), value.suspect, None)[0]

    def _access(self, path: Path, each: Instruction) -> tuple[Value, ...]:
        pointer, size = self.value(path, each.args[0]), TYPES[each.mods[-1]].itemsize
        start, width = pointer.signed_offset + each.offset, each.width
        if 0 <= start <= self._promoted.get(pointer.base, 0) - width and start % width == 0:
            pieces = [range(at, at + size) for at in range(start, start + width, size)]
            cells = [self._cell(pointer.base, piece) for piece in pieces]
            if each.op == "ld":
                return self._recall(path, each, pointer.base, start, cells)
            stored = [self._typed(path, each, arg) for arg in each.args[1:]]
            path.values.update(zip(cells, stored, strict=True))
            return ()
        if pointer.base and abs(start) < 2**31:
            address, each = pointer.base, replace(each, offset=start)
        else:
            address = self.spell(path, pointer)
        args = (address, *(self.operand(path, arg) for arg in each.args[1:]))
        return self._emit(path, each, args, _may_pass_poison(each) or self._is_frame(address), None)

    def _is_frame(self, name: str) -> bool:
        """Whether this holds the compiler's temporaries, whose reads nobody checks."""
        return name in self._symbols and self._symbols[name].space == "local" and ":" not in name

    def _cell(self, symbol: str, piece: range) -> str:
        name, kind = cell(symbol, piece.start), f"b{8 * len(piece)}"
        if self.cells.get(name) != kind:
            self.cells[name] = kind
            if any(self._pieces.setdefault((symbol, byte), piece) != piece for byte in piece):
                self.reshaped.add(symbol)
        return name

    def _recall(
        self, path: Path, each: Instruction, symbol: str, start: int, cells: list[str]
    ) -> tuple[Value, ...]:
        """A load from a promoted variable. If it could be unwritten, the watchers must see it."""
        values = [self.value(path, name) for name in cells]
        if not any(value.suspect for value in values):
            pairs = zip(each.results, values, strict=True)
            return tuple(self._copy(path, each, *pair) for pair in pairs)
        args = (symbol, *(self.spell(path, value) for value in values))
        suspect = _may_pass_poison(each) or self._is_frame(symbol)
        recall = replace(each, op="recall", offset=start)
        return self._emit(path, recall, args, suspect, (each, start, args))

    def _check_indices(self, path: Path, each: Instruction) -> None:
        """Keep an `index` instruction only for indices that are in doubt and not yet tested."""
        args = [self.operand(path, arg) for arg in each.args[1:]]
        doubtful = tuple(
            (axis, *pair)
            for axis, pair in enumerate(zip(args[::2], args[1::2], strict=True))
            if not all(map(is_number, pair)) or not _evaluate("setp", ("lt", "u64"), pair).offset
        )
        if doubtful:
            pointer = (
                each.args[0] if is_number(each.args[0]) else self.value(path, each.args[0]).base
            )
            self._emit(path, each, (pointer or "0", *args), False, (each, doubtful))
