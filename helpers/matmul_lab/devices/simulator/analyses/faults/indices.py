"""Check each index of an array against its own axis.

`tile[y][x + 1]` can run off the end of its row and still be inside the tile, where no test of
the address would notice. The `index` instruction tests the indices themselves. Numba's checking
build comes with it; for CUDA C++ it is added here, from the address arithmetic of the `-G` build.
The same goes for `tiles.a[i]`, which can run from one array of a struct into the next.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .....compiler.dwarf import SHARED_POINTER
from .....compiler.program import Variable
from .....runtime.memory import Array
from ....ptx.instruction import ZERO, Immediate, Instruction, Operand, Register, names
from ....ptx.opcodes import Effect, Role
from ....ptx.values import I64
from ...engine.batch import Batch
from ...engine.events import Rule
from ...isa import runs
from .unwritten import OFFSETTING


@dataclass(frozen=True)
class _Subscripts:
    """What is known of a register that points into an array."""

    variable: Variable
    indices: tuple[Operand, ...] = ()
    line: int = 0
    offset: int = 0  # into the struct that all the indices lead to
    name: str = ""  # such as "tiles.a", if the array is a member

    def then_in_struct(
        self, index: Operand, scale: int, line: int, text: str
    ) -> "_Subscripts | None":
        """A cast pointer may walk a whole struct, so the line's `text` must name the array."""
        if isinstance(index, Immediate):
            return replace(self, offset=self.offset + index.value * scale)
        if self.is_pointer and scale == self.variable.itemsize:  # as in `points[i].at[axis]`
            return self
        for array in sorted(self.variable.arrays, key=lambda array: -array.size):
            is_flexible = array.offset + array.size == self.variable.itemsize and array.shape[0] < 2
            if is_flexible and self.is_pointer:  # `float data[1]`, with more allocated behind it
                continue
            if array.offset == self.offset % self.variable.itemsize and re.search(
                rf"[.>]\s*{array.name}\s*\[", text
            ):
                name = f"{self.name or self.variable.name}{'[]' * len(self.indices)}.{array.name}"
                return _Subscripts(array, name=name).then(index, scale, line)
        return None

    @property
    def is_pointer(self) -> bool:
        return not (self.variable.symbol or self.name)

    @property
    def stride(self) -> int:
        """The bytes that the next index counts in; 0 if every axis has its index."""
        rest = self.variable.shape[len(self.indices) :]
        return self.variable.itemsize * math.prod(rest[1:]) if rest else 0

    def then(self, index: Operand, scale: int, line: int) -> "_Subscripts | None":
        """The pointer plus `index * scale`, if that is the next subscript of one expression."""
        if not self.stride or (self.indices and line != self.line):
            return None
        if isinstance(index, Immediate) and index.value * scale % self.stride == 0:
            index, scale = Immediate(index.value * scale // self.stride), self.stride
        if scale != self.stride:
            return None
        return replace(self, indices=(*self.indices, index), line=line)


def _test(access: Instruction, pointer: _Subscripts) -> list[Instruction]:
    base, offset = access.addresses[0]
    if offset:
        pointer = pointer.then(Immediate(offset), 1, access.line) or pointer
    is_plain = len(pointer.variable.shape) < 2 and not pointer.name  # its address says enough
    if pointer.stride or pointer.line != access.line or is_plain:
        return []
    pairs = zip(pointer.indices, map(Immediate, pointer.variable.shape), strict=True)
    args = (base, *(part for pair in pairs for part in pair))
    return [Instruction("index", args=args, target=pointer.name, line=access.line)]


def struct_pointers(
    code: list[Instruction],
    declared: Iterable[Variable],
    by_symbol: Mapping[str, Variable],
    source_names: Mapping[str, str],
) -> dict[str, Variable]:
    """The registers that point to a struct with arrays, and the dynamic arrays of such structs."""
    structs, held = {v.name: v for v in declared if not v.symbol}, dict(source_names)
    for load in (i for i in code if i.role is Role.LOAD and i.reads):
        if variable := by_symbol.get(load.reads[0]):  # a pointer may be kept in local memory
            held[load.writes[0]] = variable.name
    found = {register: structs[name] for register, name in held.items() if name in structs}
    dynamic = {n.removeprefix(SHARED_POINTER): v for n, v in structs.items() if v.shape == (0,)}
    return found | {name: replace(v, name=name, shape=()) for name, v in dynamic.items()}


def instrument(
    code: list[Instruction], variables: Mapping[str, Variable], source: str
) -> list[Instruction]:
    """Put an `index` instruction before each access of the form `array[i][j]`."""
    given = {name: _Subscripts(v) for name, v in variables.items() if len(v.shape) > 1 or v.arrays}
    pointers, lines = dict(given), dict(enumerate(source.split("\n"), 1))
    scaled: dict[Operand, tuple[Operand, int]] = {}
    checked = []
    for instruction in code:
        role, args, line = instruction.role, instruction.args, instruction.line
        leading = instruction.addresses[0][:1] if instruction.addresses else args[:1]
        known = pointers.get("".join(names(leading)))
        result = instruction.results[0] if instruction.results else Register("")
        if role in (Role.MULTIPLY, Role.SHIFT_LEFT) and instruction.mods[-1].endswith("64"):
            if isinstance(amount := args[1], Immediate) and amount.value >= 0:
                scaled[result] = (
                    args[0],
                    amount.value if role is Role.MULTIPLY else 1 << amount.value,
                )
        elif known and instruction.opcode.access:
            checked += _test(instruction, known)
        elif known and role is Role.ADD and args[1] != ZERO:
            index, scale = scaled.get(args[1], (args[1], 1))
            further = known.then(index, scale, line)
            if not known.stride:
                further = known.then_in_struct(index, scale, line, lines.get(line, ""))
            if further and (known.stride or known.variable.arrays):
                pointers[result.name] = given.get(result.name, further)
        elif known and role in OFFSETTING and not known.indices:
            pointers[result.name] = given.get(result.name, known)
        checked.append(instruction)
    return checked


@runs("index", Effect.OTHER, Role.INDEX_CHECK, takes=I64)
def check(batch: Batch, instruction: Instruction, pointer: Array, *rest: Array) -> None:
    """`index pointer, i, rows, j, columns`. With `.wrap`, Python's negative indices are allowed."""
    indices, extents, wraps = rest[::2], list(rest[1::2]), "wrap" in instruction.mods
    for axis, (index, extent) in enumerate(zip(indices, extents, strict=True)):
        if (outside := (index >= extent) | (index < (-extent if wraps else 0))).any():
            # An unsigned index that fell below zero is shown as the negative number meant.
            meant = [each.astype(np.int32) for each in indices]
            facts = {"member": instruction.target, "indices": meant, "extents": extents}
            batch.require(Rule.INSIDE_AXIS, instruction.line, outside, pointer, axis=axis, **facts)
