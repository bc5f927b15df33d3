"""Rewrite one instruction at a time, leaving out whatever is known beforehand.

Each result gets a new register that nothing overwrites. So a copy needs no instruction, and a
calculation that has been made once need not be made again.

A local variable that is *promoted* leaves memory. Each of its pieces becomes a cell, which is
followed like a register, and has a second cell as its shadow (see `faults.unwritten`).
"""

import functools
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import replace

from ...ptx.instruction import ZERO, Address, Immediate, Instruction, Operand, Register
from ...ptx.opcodes import Role, split
from ...ptx.parser import Symbol
from ...ptx.values import TYPES, U64, as_type, literal
from ..analyses.faults.unwritten import CARRIES
from ..isa import arithmetic
from .known import Path, Value

_NOTHING, _ALL_BITS = Value(None), Value(None, 2**64 - 1)
_NEVER_SET = Value(Register("%unwritten", "b64"))
_ACCESSES = (Role.LOAD, Role.STORE, Role.SHADOW_LOAD, Role.SHADOW_STORE)
# Each instruction is tested against these, and an enum is slow to look its members up.
_COPY, _CAST, _ADD, _COMPARE, _INDEX = (
    Role.COPY,
    Role.CAST,
    Role.ADD,
    Role.COMPARE,
    Role.INDEX_CHECK,
)
_SHADOW = "~"


@functools.lru_cache(maxsize=1 << 14)
def _evaluate(name: str, args: tuple[Immediate, ...]) -> Value:
    function, types = arithmetic.meaning(Instruction(*split(name), (Register("_"),), args))
    return Value(None, as_type(function(*map(literal, args, types)), U64).item())


def _bits(declared: str) -> str:
    """A type that holds all of a register, whatever it means."""
    if declared == "pred":
        return declared
    return f"b{8 * TYPES[declared].itemsize}" if declared in TYPES else "b64"


class Folder:
    """Writes the new code for instructions that do not branch."""

    def __init__(self, promoted: Mapping[str, int], symbols: Mapping[str, Symbol]) -> None:
        self.cells: dict[str, Value] = {}  # with what each holds at first
        self.types: dict[str, str] = {}  # of the cells, and of the old code's registers
        self.reshaped: set[str] = set()  # variables whose bytes are used in pieces of two sizes
        self._promoted, self._symbols = promoted, symbols
        self._pieces: dict[tuple[str, int], range] = {}  # of which each byte is part
        self._done: dict[Hashable, tuple[str, tuple[Value, ...]]] = {}  # where, and the results
        self._serial = itertools.count()

    def fresh(self, declared: str = "b64") -> Register:
        return Register(f"%{next(self._serial)}", declared)

    def bits_of(self, name: str) -> str:
        """The type in which to copy a cell, or a register of the old code."""
        return _bits(self.types.get(name, "")) if name[0] == "%" or name in self.cells else "b64"

    def value(self, path: Path, name: str) -> Value:
        return path.values.get(name) or self.cells.get(name) or Value(Register(name))

    def spell(self, path: Path, value: Value) -> Operand:
        """A value as an operand."""
        if not value.base:
            return Immediate(value.offset)
        return (
            self._add(path, value.base, Immediate(value.offset), 0) if value.offset else value.base
        )

    def operand(self, path: Path, old: Operand) -> Operand:
        if isinstance(old, Immediate):
            return old
        value = path.values.get(old.name) or self.value(path, old.name)
        if not old.is_negated:
            return self.spell(path, value)
        if value.base:
            return value.base._replace(is_negated=True)
        return Immediate(int(not value.offset))

    def fold(self, path: Path, instruction: Instruction) -> None:
        for place, value in enumerate(self._results(path, instruction)):
            register = instruction.results[place]
            path.values[register.name], self.types[register.name] = value, register.type

    def _results(self, path: Path, instruction: Instruction) -> tuple[Value, ...]:
        role, mods, args = instruction.role, instruction.mods, instruction.args
        if role is _COPY and len(args) == len(instruction.results) == 1:
            value = self._typed(path, instruction, args[0])
            return (self._copy(path, instruction, instruction.results[0], value),)
        if role is _CAST and "shared" not in mods:
            return (self._typed(path, instruction, args[0]),)
        if role is _ADD and mods in (("s64",), ("u64",)):
            a, b = (self._typed(path, instruction, arg) for arg in args)
            base = self._add(path, a.base, b.base, instruction.line) if a.base and b.base else None
            return (Value(base or a.base or b.base, (a.offset + b.offset) % 2**64),)
        if role in _ACCESSES:
            return self._access(path, instruction)
        if role is _INDEX:
            self._check_indices(path, instruction)
            return ()
        if role is _COMPARE and mods[1:] in (("s64",), ("u64",)) and len(instruction.results) == 1:
            a, b = (self._typed(path, instruction, arg) for arg in args)
            if a.base and a.base == b.base and a.base.name in self._symbols:
                # As in `for (auto& x : array)`
                offsets = Immediate(a.signed_offset + 2**40), Immediate(b.signed_offset + 2**40)
                return (_evaluate(instruction.name, offsets),)
        operands = tuple([self.operand(path, arg) for arg in args])
        constants = [operand.value for operand in operands if type(operand) is Immediate]
        if len(constants) == len(operands):
            if instruction.opcode.meaning and len(instruction.results) == 1:
                return (_evaluate(instruction.name, operands),)
            if instruction.opcode.is_idle(constants):
                return (_NOTHING,) * len(instruction.results)
        if instruction.addresses:
            addresses = tuple(self._address(path, address) for address in instruction.addresses)
            instruction = replace(instruction, addresses=addresses)
        # Addresses are worth remembering. Keeping every product would only fill the memory.
        repeats = (instruction.is_pure and mods[-1][0] != "f") or role is Role.SHADOW_USE
        key = (instruction.name, operands, len(instruction.results)) if repeats else None
        return self._emit(path, instruction, operands, key)

    def _typed(self, path: Path, instruction: Instruction, operand: Operand) -> Value:
        if isinstance(operand, Immediate):
            return _evaluate(f"mov.{instruction.mods[-1]}", (operand,))
        return self.value(path, operand.name)

    def _emit(
        self, path: Path, instruction: Instruction, args: tuple[Operand, ...], key: Hashable = None
    ) -> tuple[Value, ...]:
        """Write an instruction, unless every thread here has run one with the same key."""
        if (done := self._done.get(key)) and done[0] in path.passed:
            return done[1]
        registers = tuple([self.fresh(result.type) for result in instruction.results])
        path.code.append(instruction.with_operands(registers, args))
        results = tuple(map(Value, registers))
        if key:
            self._done[key] = path.label, results
        return results

    def _add(self, path: Path, a: Register, b: Operand, line: int) -> Register:
        add = Instruction("add", ("s64",), (Register("_", "b64"),), line=line)
        total = self._emit(path, add, (a, b), (a, "+", b))[0].base
        assert total
        return total

    def _copy(
        self, path: Path, instruction: Instruction, register: Register, value: Value
    ) -> Value:
        """The same value, unless it is extended to fill a wider register."""
        kind = instruction.mods[-1]
        if TYPES.get(register.type, U64).itemsize <= TYPES[kind].itemsize:
            return value
        if not value.base:
            return _evaluate(f"mov.{kind}", (Immediate(value.offset),))
        move = Instruction("mov", (kind,), (register,), line=instruction.line)
        return self._emit(path, move, (self.spell(path, value),))[0]

    def _address(self, path: Path, old: Address) -> Address:
        if isinstance(old.base, Immediate):
            return old
        pointer = self.value(path, old.base.name)
        if pointer.base and abs(start := pointer.signed_offset + old.offset) < 2**31:
            return Address(pointer.base, start)
        return Address(self.spell(path, pointer), old.offset)

    def _access(self, path: Path, instruction: Instruction) -> tuple[Value, ...]:
        base, start = address = self._address(path, instruction.addresses[0])
        size, width = TYPES[instruction.mods[-1]].itemsize, instruction.width
        symbol = base.name if isinstance(base, Register) else ""
        if 0 <= start <= self._promoted.get(symbol, 0) - width and start % width == 0:
            pieces = [range(at, at + size) for at in range(start, start + width, size)]
            cells = [self._cell(symbol, piece) for piece in pieces]
            if instruction.results:
                return self._load_cells(path, instruction, address, cells)
            self._store_cells(path, instruction, cells)
            return ()
        args = tuple(self.operand(path, arg) for arg in instruction.args)
        if instruction.role is Role.SHADOW_STORE and set(args) == {ZERO}:
            return ()
        return self._emit(path, replace(instruction, addresses=(address,)), args)

    def _cell(self, symbol: str, piece: range) -> str:
        name, kind = f"{symbol}[{piece.start}]", f"b{8 * len(piece)}"
        if self.types.get(name) != kind:
            self.types[name] = self.types[name + _SHADOW] = kind
            self.cells[name], self.cells[name + _SHADOW] = _NEVER_SET, _ALL_BITS
            if any(self._pieces.setdefault((symbol, byte), piece) != piece for byte in piece):
                self.reshaped.add(symbol)
        return name

    def _store_cells(self, path: Path, store: Instruction, cells: list[str]) -> None:
        for cell, arg in zip(cells, store.args, strict=False):
            value = self._typed(path, store, arg)
            if store.role is Role.STORE:
                path.values[cell], path.values[cell + _SHADOW] = value, _NOTHING
            elif value != _NOTHING:
                path.values[cell + _SHADOW] = value

    def _load_cells(
        self, path: Path, load: Instruction, address: Address, cells: list[str]
    ) -> tuple[Value, ...]:
        """A load from a promoted variable. If that could be unwritten, the checks must see it."""
        shadows = tuple([self.value(path, cell + _SHADOW) for cell in cells])
        is_of_shadows = load.role is Role.SHADOW_LOAD
        if (is_of_shadows or CARRIES not in load.mods) and set(shadows) != {_NOTHING}:
            results = load.results if is_of_shadows else ()
            recall = replace(load, op="unwritten.recall", results=results, addresses=(address,))
            args = tuple(self.spell(path, shadow) for shadow in shadows)
            shadows = self._emit(path, recall, args, (load, address, args))
        if is_of_shadows:
            return shadows
        pairs = zip(load.results, cells, strict=True)
        return tuple([self._copy(path, load, r, self.value(path, cell)) for r, cell in pairs])

    def _check_indices(self, path: Path, test: Instruction) -> None:
        """Keep an `index` instruction only for indices that are in doubt and not yet tested."""
        pointer, *old = test.args
        args = [self.operand(path, arg) for arg in old]
        doubtful = tuple(
            (axis, index, extent)
            for axis, (index, extent) in enumerate(zip(args[::2], args[1::2], strict=True))
            if not (isinstance(index, Immediate) and isinstance(extent, Immediate))
            or index.value % 2**64 >= extent.value
        )
        if doubtful:
            base = self._address(path, Address(pointer)).base
            self._emit(path, test, (base, *args), (test, doubtful))
