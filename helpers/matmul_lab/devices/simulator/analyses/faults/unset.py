"""Find values that nothing ever set: in variables, and from shuffles.

Copying an undefined value is harmless, and compilers do it all the time. So each register that
could hold one gets a shadow register, which says for every thread whether it does. An unset
variable is reported when it is first computed with. A value shuffled from a lane that took no
part is reported only if it is stored: reductions discard many such.
"""

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from .....runtime.memory import Array
from ....ptx.instruction import ZERO, Immediate, Instruction, Operand, Register, closure, names
from ....ptx.opcodes import ALL, Role
from ....ptx.values import I64, TYPES, U32, reader
from ...engine.batch import Batch
from ...engine.events import Rule, both
from ...isa import runs, warps
from ...isa.matrices.warpgroups import accumulates
from .unwritten import IDLE_ON_ZEROS, ON_SHADOWS, UNSET

NEVER_SET = 2**32 - 1  # in a shadow; 0 means defined, and anything else is the line of a shuffle
SUFFIX = "?"  # of a shadow's name


def _copied(instruction: Instruction) -> slice | None:
    """The arguments that it only hands on, at most in a wider or a narrower register."""
    if instruction.role is Role.RENDEZVOUS:
        return instruction.opcode.data
    resizes = instruction.role is Role.CONVERT and all(
        mod[0] in "su" and mod in TYPES for mod in instruction.mods
    )
    return instruction.opcode.moved if instruction.opcode.is_copy or resizes else None


def _sources(instruction: Instruction) -> list[str]:
    """The registers that its results are made of. What is loaded is not made of its address."""
    if instruction.addresses:
        return []
    return names(instruction.args[:1]) if instruction.role is Role.SHUFFLE else instruction.reads


class _Instrumenter:
    def __init__(
        self, code: list[Instruction], never_set: Collection[str], source_names: Mapping[str, str]
    ) -> None:
        flows = [(i, name, result) for i in code for name in _sources(i) for result in i.writes]
        shuffles = [i.writes[0] for i in code if i.role is Role.SHUFFLE]
        self.variables = closure((flow[1:] for flow in flows if _copied(flow[0])), never_set)
        self.shuffled = closure((flow[1:] for flow in flows), shuffles)
        self.watched = self.variables | self.shuffled
        self.source_names = dict(source_names)
        for instruction, source, result in flows:  # a copy goes by the name of its original
            if _copied(instruction) and source in self.variables and source in self.source_names:
                self.source_names.setdefault(result, self.source_names[source])

    def shadow(self, operand: Operand) -> Operand:
        is_watched = isinstance(operand, Register) and operand.name in self.watched
        return _shadow(names([operand])[0]) if is_watched else ZERO

    def uses(self, instruction: Instruction, copied: slice | None) -> Iterator[Instruction]:
        if instruction.role is Role.ASYNC_PRODUCT:  # which may be told to ignore its sums
            for held in map(_shadow, filter(self.variables.__contains__, instruction.writes)):
                yield Instruction("selp", ("u32",), (held,), (held, ZERO, accumulates(instruction)))
        for name in instruction.reads_besides(copied):
            if name in self.variables:
                state, variable = (_shadow(name),), self.source_names.get(name, "")
                yield Instruction(
                    "unset.use", (), state, state, target=variable, line=instruction.line
                )

    def results(self, instruction: Instruction) -> Iterator[Instruction]:
        """The instructions that keep the shadows of its results."""
        role, args, line = instruction.role, instruction.args, instruction.line
        results = tuple(_shadow(name) for name in instruction.writes if name in self.watched)
        if role is Role.SHUFFLE:
            shifted = (self.shadow(args[0]), *args[1:3])
            yield replace(instruction, op="unset.shfl", results=results[:1], args=shifted)
            results = results[1:]
        if results and role is Role.SELECT:
            yield Instruction("selp", ("u32",), results, (*map(self.shadow, args[:2]), args[2]))
        elif results:
            sources = [] if role is Role.SHUFFLE else _sources(instruction)
            states = tuple(_shadow(name) for name in sources if name in self.watched)
            if len(results) == 1 and len(states) <= 1:
                yield Instruction("mov", ("u32",), results, states or (ZERO,))
            else:
                yield Instruction("unset.merge", (), results, (ZERO, *states), line=line)

    def stored_bits(self, store: Instruction) -> Iterator[Instruction]:
        """An unset value that is put in memory leaves that memory unwritten."""
        bits = []
        for i, arg in enumerate(store.args):
            is_unset = Register(f"%unset{i}", "pred")
            bits.append(Register(f"%unset_bits{i}", "b64"))
            yield Instruction(
                "setp", ("eq", "u32"), (is_unset,), (self.shadow(arg), Immediate(NEVER_SET))
            )
            yield Instruction("selp", ("b64",), (bits[i],), (Immediate(-1), ZERO, is_unset))
        yield replace(store, op="unwritten.st", mods=(UNSET, *store.mods), args=tuple(bits))


def _shadow(name: str) -> Register:
    return Register(name + SUFFIX, "b32")


def instrument(
    code: list[Instruction],
    never_set: Collection[str],
    local_symbols: Collection[str],
    source_names: Mapping[str, str],
) -> list[Instruction]:
    """Add the shadows, given the registers that may be read before they are set."""
    tool = _Instrumenter(code, never_set, source_names)
    checked = [
        Instruction("mov", ("u32",), (_shadow(n),), (Immediate(NEVER_SET),)) for n in never_set
    ]
    for instruction in code:
        if tool.watched.isdisjoint(instruction.reads + instruction.writes):
            checked.append(instruction)
            continue
        access = instruction.opcode.access
        stored = names(instruction.args) if access in ("write", "atomic") else []
        # A compiler also stores undefined values of its own, such as the byte of an empty struct.
        is_local = access == "write" and instruction.reads[0] in local_symbols
        is_nameless = access == "write" and tool.source_names.keys().isdisjoint(stored)
        carries = (is_local or is_nameless) and not tool.variables.isdisjoint(stored)
        checked += tool.uses(instruction, ALL if carries else _copied(instruction))
        if not is_local and tool.shuffled.intersection(stored):
            states = tuple(map(tool.shadow, instruction.args))
            checked.append(replace(instruction, op="unset.store", results=(), args=states))
        checked += [*tool.results(instruction), instruction]
        checked += tool.stored_bits(instruction) if carries else ()
    return checked


@runs("unset.merge", takes=U32, **IDLE_ON_ZEROS)
def merge(batch: Batch, instruction: Instruction, *states: Array) -> Array:
    return functools.reduce(np.maximum, states)


@runs("unset.use", takes=U32, **IDLE_ON_ZEROS)
def use(batch: Batch, instruction: Instruction, state: Array) -> Array:
    if not (is_unset := state == NEVER_SET).any():
        return state
    batch.require(Rule.VARIABLE_SET, instruction.line, is_unset, name=instruction.target)
    return np.where(both(batch.mask, is_unset), 0, state)


@runs("unset.store", takes=U32, **IDLE_ON_ZEROS)
def store(batch: Batch, instruction: Instruction, *states: Array) -> None:
    address = reader(instruction.addresses[0].base, I64)(batch.registers)
    local = batch.is_in("local", address) & ("shared" not in instruction.mods)
    for state in states:
        batch.require(Rule.LANE_PRESENT, state, (state != 0) & ~local, stored_at=instruction.line)


@runs("unset.shfl", takes=[U32], **ON_SHADOWS)
def shuffle(batch: Batch, instruction: Instruction, state: Array) -> Array:
    present = batch.mask
    if batch.offer:  # the lanes that came by another way have their values in other registers
        state, present = state * batch.active, batch.offer.mask
    if present is None and state.size == 1:
        return state
    source, _ = warps.source_lanes(batch, instruction)
    return warps.exchange(batch, state, present, source, np.uint32(max(instruction.line, 1)))
