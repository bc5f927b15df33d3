"""Find reads of memory that nothing has written.

Shadow memory knows which bits those are, whatever they hold. Most reads of them are reported at
once. But a right kernel copies a struct whole, unused fields and all, and sets a bit-field by
reading the word around it. Such a load *carries* its unwritten bits: they go along in a shadow
register, and back into shadow memory, and are reported only if something is computed from them.
"""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .....compiler.program import Variable
from .....runtime.memory import Array
from ....ptx.instruction import ZERO, Instruction, Operand, Register, closure, forward_slice, names
from ....ptx.opcodes import Effect, Role
from ....ptx.values import BITS, I64, TYPES, U64, Type, literal, uniform
from ...engine.batch import Batch, Watcher
from ...engine.events import Access, Rule, at, both, first, pick
from ...engine.regions import Region
from ...isa import accesses, runs
from ...isa.matrices.warpgroups import accumulates

CARRIES = "carries"  # the modifier of such a load
UNSET = "unset"  # that of a store whose unwritten bits come from a variable, not from memory
# That of a load in a kernel with `wgmma`, whose sums need no first value if it is told to ignore it
_MAY_BE_SUMS = "sums"
OFFSETTING = (Role.COPY, Role.CONVERT, Role.CAST, Role.ADD)  # what makes a pointer of a pointer
ON_SHADOWS: dict[str, Any] = {"effect": Effect.OTHER, "on_shadows": True}
IDLE_ON_ZEROS: dict[str, Any] = ON_SHADOWS | {"is_idle": lambda args: not any(args)}
_CARRYING = (Role.STORE, Role.SHUFFLE, Role.RENDEZVOUS)


def _moved(instruction: Instruction) -> slice | None:
    """The arguments whose bits it only moves or masks, in a way that its constants settle."""
    moved, opcode = instruction.opcode.moved, instruction.opcode
    if moved is None or opcode.effect is not Effect.COMPUTE:
        return None
    if opcode.is_copy:
        return moved
    is_integer = all(mod in TYPES and TYPES[mod].kind in "iu" for mod in instruction.mods)
    return moved if is_integer and not instruction.reads_besides(moved) else None


def _plain_stores(code: list[Instruction], variables: Mapping[str, Variable]) -> set[Instruction]:
    """The stores of one float to a variable of numbers, which are no part of copying a struct."""
    arithmetic = [i for i in code if i.role in OFFSETTING]
    plain, structs = (
        forward_slice(arithmetic, (n for n, v in variables.items() if v.is_struct == is_struct))
        for is_struct in (False, True)
    )
    stores = (
        i for i in code if i.opcode.access == "write" and i.vector == 1 and i.mods[-1][0] == "f"
    )
    return {i for i in stores if i.reads and i.reads[0] in plain and i.reads[0] not in structs}


def _keeps_whole(instruction: Instruction) -> bool:
    return (
        instruction.role in (Role.COPY, Role.SELECT, Role.CONVERT) and len(instruction.results) == 1
    )


def _shadow(register: Register) -> Register:
    return Register(register.name + "~", register.type)


class _Instrumenter:
    def __init__(self, code: list[Instruction], variables: Mapping[str, Variable]) -> None:
        self._has_sums = any(i.role is Role.ASYNC_PRODUCT for i in code)
        self._plain_stores = set() if self._has_sums else _plain_stores(code, variables)
        moves = [
            (source, result)
            for instruction in code
            if (moved := _moved(instruction))
            for source in names(instruction.args[moved])
            for result in instruction.writes
        ]
        backwards = [(result, source) for source, result in moves]
        used = closure(backwards, (n for i in code for n in i.reads_besides(self._passed_on(i))))
        # These go to memory, or are taken apart. The rest are only ever used whole.
        pieces = (
            i.args[part] for i in code if (part := self._passed_on(i)) and not _keeps_whole(i)
        )
        copied = closure(backwards, (name for args in pieces for name in names(args)))
        self.loads = {
            load
            for load in code
            if load.opcode.access == "read"
            and (load.vector > 1 or load.writes[0] in copied or load.writes[0] not in used)
        }
        self.watched = closure(moves, (name for load in self.loads for name in load.writes))

    def _passed_on(self, instruction: Instruction) -> slice | None:
        """The arguments that may hold unwritten bits without harm."""
        if instruction.role in _CARRYING and instruction not in self._plain_stores:
            return instruction.opcode.data
        if instruction.role is Role.ASYNC_PRODUCT:
            return slice(len(instruction.results))
        return _moved(instruction)

    def shadow(self, operand: Operand) -> Operand:
        is_watched = isinstance(operand, Register) and operand.name in self.watched
        return _shadow(operand) if is_watched and isinstance(operand, Register) else ZERO

    def instrumented(self, instruction: Instruction) -> Iterator[Instruction]:
        for name in instruction.reads_besides(self._passed_on(instruction)):
            if name in self.watched and not instruction.opcode.on_shadows:
                yield Instruction("unwritten.use", args=(_shadow(Register(name)),))
        if instruction.role is Role.ASYNC_PRODUCT:
            for name in self.watched.intersection(
                names(instruction.args[: len(instruction.results)])
            ):
                used, held = Register("%used~", "b64"), _shadow(Register(name))
                yield Instruction("selp", ("b64",), (used,), (held, ZERO, accumulates(instruction)))
                yield Instruction("unwritten.use", args=(used,))
        results = tuple(map(_shadow, instruction.results))
        if instruction in self.loads:
            marks = (CARRIES, _MAY_BE_SUMS) if self._has_sums else (CARRIES,)
            instruction = replace(instruction, mods=(*marks, *instruction.mods))
            yield replace(instruction, op="unwritten.ld", results=results)
        elif (moved := _moved(instruction)) and self.watched.intersection(instruction.writes):
            args = list(instruction.args)
            args[moved] = map(self.shadow, args[moved])
            yield replace(instruction, results=results, args=tuple(args))
        else:
            for result in instruction.results:
                if result.name in self.watched:
                    yield Instruction("mov", ("b64",), (_shadow(result),), (ZERO,))
        yield instruction
        if instruction.opcode.access == "write" and self.watched.intersection(
            names(instruction.args)
        ):
            bits = tuple(map(self.shadow, instruction.args))
            yield replace(instruction, op="unwritten.st", args=bits)


def instrument(
    code: list[Instruction], never_set: Collection[str], variables: Mapping[str, Variable]
) -> list[Instruction]:
    """Add the shadows of the loads that carry. `faults.unset` sees to those never set."""
    tool = _Instrumenter(code, variables)
    shadows = [_shadow(Register(name, "b64")) for name in never_set if name in tool.watched]
    checked = [Instruction("mov", ("b64",), (shadow,), (ZERO,)) for shadow in shadows]
    for instruction in code:
        if tool.watched.isdisjoint(instruction.reads + instruction.writes):
            checked.append(instruction)
        else:
            checked += tool.instrumented(instruction)
    return checked


def _shadow_memory(region: Region) -> Region | None:
    """A region's shadow, unless all of it is written. A tile soon is, and is read many times."""
    if region.shadow and region.space == "shared" and not region.is_examined:
        region.is_examined = True
        if not region.shadow.data.any():
            region.shadow = None
    return region.shadow


def _report(batch: Batch, access: Access, bits: Sequence[Array], among: Array | None) -> None:
    """Report the threads that have read any of these unwritten bits."""
    region, instruction = access.region, access.instruction
    for i, part in enumerate(bits):
        if (who := batch.spread(both(among, part != 0))).any():
            place = first(who)
            lowest = at(part, place) & -at(part, place)
            offset = at(access.offset, place) + i * part.itemsize + (lowest.bit_length() - 1) // 8
            facts = {"offset": offset % region.stride, "caller": instruction.caller}
            facts["is_barrier"] = instruction.opcode.by_unit and not batch.is_async
            if region.shadow and region.space in ("shared", "global"):
                start = at(region.positions(uniform(0, I64), batch.shape), place)
                missing = np.count_nonzero(region.shadow.data[start : start + region.size])
                facts["written"] = (region.size - int(missing)) // region.itemsize
            batch.report(Rule.MEMORY_WRITTEN, instruction.line, who, region, **facts)


def _judge(batch: Batch, access: Access, bits: list[Array]) -> list[Array]:
    """Report what a load should not have read, and return the unwritten bits that it carries."""
    region = access.region
    if region.is_temporary:
        return bits
    wrong = batch.spread(access.mask)
    if CARRIES in access.instruction.mods:
        batch.carried = access.with_values(bits)
        is_sum = region.space == "local" and _MAY_BE_SUMS in access.instruction.mods
        if region.is_struct or is_sum:
            return bits
        wrong = functools.reduce(np.logical_and, (~part == 0 for part in bits), wrong)
    _report(batch, access, bits, wrong)
    return [np.where(wrong, 0, part) for part in bits]


def _read_shadow(batch: Batch, access: Access, dtype: Type, count: int) -> list[Array]:
    """The unwritten bits of what each thread reads; an empty list if there are none."""
    shadow = _shadow_memory(access.region)
    bits = shadow.gather_several(access.offset, dtype, count, batch.shape) if shadow else []
    return bits if any(part.any() for part in bits) else []


class UnwrittenMemory(Watcher):
    """Reports the reads that do not carry."""

    def access(self, batch: Batch, access: Access) -> None:
        mods = access.instruction.mods
        if access.kind == "write" or not access.region.shadow or CARRIES in mods or "exch" in mods:
            return
        size = min(access.width, 8)
        if bits := _read_shadow(batch, access, BITS[size], access.width // size):
            _judge(batch, access, bits)

    unit_access = access


def _own_bits(instruction: Instruction) -> Type:
    return BITS[TYPES[instruction.mods[-1]].itemsize]


@runs("unwritten.ld", role=Role.SHADOW_LOAD, takes=[], **ON_SHADOWS)
def load(batch: Batch, instruction: Instruction) -> list[Array]:
    dtype, count = _own_bits(instruction), len(instruction.results)
    carried = [literal(ZERO, dtype)] * count
    for access in accesses.find(batch, instruction, "read", instruction.width):
        if bits := _read_shadow(batch, access, dtype, count):
            pairs = zip(_judge(batch, access, bits), carried, strict=True)
            carried = [np.where(batch.spread(access.mask), *pair) for pair in pairs]
    return carried


@runs("unwritten.recall", role=Role.SHADOW_RECALL, takes=_own_bits, **ON_SHADOWS)
def recall(batch: Batch, load: Instruction, *bits: Array) -> list[Array]:
    """A load from a local variable that `unrolling` put in registers, given their shadows."""
    if not any(part.any() for part in bits):
        return list(bits)
    (access,) = accesses.find(batch, load, "read", load.width)
    return _judge(batch, access, list(bits))


def _report_stored(batch: Batch, store: Instruction, who: Array) -> None:
    """These threads store as a number what has not a single written bit."""
    if UNSET not in store.mods and (source := batch.carried):
        _report(batch, source, source.values, who)
    else:
        batch.report(Rule.VARIABLE_SET, store.line, who, name="")


@runs("unwritten.st", role=Role.SHADOW_STORE, takes=_own_bits, **IDLE_ON_ZEROS)
def store(batch: Batch, instruction: Instruction, *bits: Array) -> None:
    """It follows a store, which marked all its bits as written, and unmarks those that are not."""
    if not any(part.any() for part in bits):
        return
    for access in accesses.find(batch, instruction, "write", instruction.width):
        region, indices = access.region, accesses.elements(batch, access, bits[0].dtype)
        is_one_number = not region.is_struct and instruction.width == region.itemsize
        if is_one_number and region.space != "local" and not region.is_dynamic:
            _report_stored(batch, instruction, both(access.mask, ~bits[0] == 0))
            continue
        shadow = region.shadow or region.set_shadow(np.zeros_like(region.data))
        for i, part in enumerate(bits):
            shadow.view(part.dtype)[indices + i] |= pick(part, access.mask, batch.shape)


@runs("unwritten.use", role=Role.SHADOW_USE, takes=U64, **IDLE_ON_ZEROS)
def use(batch: Batch, instruction: Instruction, bits: Array) -> None:
    if (source := batch.carried) and bits.any():
        _report(batch, source, source.values, both(batch.mask, bits != 0))
