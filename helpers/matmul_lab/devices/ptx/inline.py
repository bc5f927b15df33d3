"""Flatten a kernel and the functions that it calls into one list of simple instructions.

Afterwards parameters are ordinary registers, and only branches have guards.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from .instruction import ZERO, Address, Instruction, Operand, Register, names
from .opcodes import Role
from .parser import ParsedModule, function_address
from .refusals import refuse, refuse_name
from .values import TYPES

_CALLS = {"vprintf": "printf", "__assertfail": "trap"}
_CLOCKS = {"%clock", "%clock64", "%globaltimer", "%globaltimer_lo"}
_LONGEST = 200_000  # instructions


def slot(parameter: Register, offset: int = 0, kind: str = "b64") -> Register:
    """The register that stands for the bytes of a parameter from `offset` on."""
    return Register(f"{parameter.name}+{offset}", kind)


def _parameter_moves(instruction: Instruction, parameter: Register) -> Iterator[Instruction]:
    """`ld.param` and `st.param`, as moves between registers."""
    kind, line = instruction.mods[-1], instruction.line
    if kind not in TYPES:
        raise refuse(f"the instruction `{instruction.name}`", line)
    for i in range(instruction.vector):
        place = slot(parameter, instruction.addresses[0].offset + i * TYPES[kind].itemsize, kind)
        if instruction.results:
            yield Instruction("mov", (kind,), (instruction.results[i],), (place,), line=line)
        else:
            yield Instruction("mov", (kind,), (place,), (instruction.args[i],), line=line)


def _until_open(test: Instruction, label: str) -> Iterator[Instruction]:
    """A barrier's wait, as a loop that polls it. So the scheduler knows only one kind of wait."""
    is_open = Register(f"%open{label}", "pred")
    yield Instruction("label", target=label, line=test.line)
    yield replace(test, results=(is_open,))
    yield Instruction("bra", ("guard",), guard=is_open._replace(is_negated=True), target=label)


def _barrier(
    instruction: Instruction, label: str, named: Collection[Operand]
) -> Iterator[Instruction]:
    """With no count it is `__syncthreads`, unless its number is among the `named`."""
    if len(instruction.args) == 1 and instruction.args[0] in named:
        instruction = replace(instruction, args=(*instruction.args, ZERO))  # for the whole block
    votes, line = 1 if instruction.results else 0, instruction.line  # as in __syncthreads_count
    if len(instruction.args) == 1 + votes:
        yield Instruction("bar", line=line)
        yield from [replace(instruction, args=instruction.args[1:])] * votes
    elif votes:
        raise refuse(f"a vote of part of a block (`{instruction.name}`)", line)
    else:
        phase = Register(f"%phase{label}", "b64")
        yield Instruction("named.arrive", ("aligned",), (phase,), instruction.args, line=line)
        if "arrive" not in instruction.mods:
            args = (instruction.args[0], phase)
            yield from _until_open(replace(instruction, op="named.wait", mods=(), args=args), label)


def _meeting(instruction: Instruction) -> Iterator[Instruction]:
    """A warp operation: its lanes first wait for each other, with what each has to offer."""
    if "sync" not in instruction.name:
        raise refuse(f"the instruction `{instruction.name}`", instruction.line)
    *offered, mask = instruction.args
    yield Instruction("member", args=(mask,), line=instruction.line)
    args = (mask, *offered[:1])
    yield Instruction("meet", args=args, target=instruction.name, line=instruction.line)
    yield instruction


class _Flattener:
    def __init__(self, module: ParsedModule, names: Mapping[tuple[str, str], str]) -> None:
        self.module, self.source_names = module, names
        self.code: list[Instruction] = []
        self.names: dict[str, str] = {}
        self.named: set[Operand] = set()  # the barriers that are used with a count
        self.serial = itertools.count()

    def _in_registers(self, base: Operand) -> bool:
        """Whether this names a parameter that does not live in memory, as a kernel's structs do."""
        is_name = isinstance(base, Register) and base.type in ("", "param")
        return is_name and names([base])[0] not in self.module.symbols

    def _simple(self, instruction: Instruction) -> Iterator[Instruction]:
        """The instruction as a series of those that the scheduler knows."""
        role, opcode, line = instruction.role, instruction.opcode, instruction.line
        base = instruction.addresses[0].base if instruction.addresses else ZERO
        if (guard := instruction.guard) and role is not Role.JUMP:
            skip = f"skip#{next(self.serial)}"
            opposite = guard._replace(is_negated=not guard.is_negated)
            yield Instruction("bra", ("guard",), guard=opposite, target=skip, line=line)
            yield from self._simple(replace(instruction, guard=None))
            yield Instruction("label", target=skip, line=line)
        elif (
            "param" in instruction.mods and isinstance(base, Register) and self._in_registers(base)
        ):
            yield from _parameter_moves(instruction, base)
        elif opcode.has_mask:
            yield from _meeting(instruction)
        elif opcode.polls and not opcode.has_results:
            yield from _until_open(opcode.expand(instruction)[0], f"wait#{next(self.serial)}")
        elif opcode.is_barrier:
            yield from _barrier(instruction, f"wait#{next(self.serial)}", self.named)
        elif role is Role.COPY and (source := "".join(instruction.reads)) in self.module.functions:
            yield replace(instruction, args=(function_address(source),))
        elif role is Role.COPY and _CLOCKS.intersection(instruction.reads):
            yield replace(instruction, op="clock", args=())
        elif role is Role.CALL and not instruction.target:
            yield from self._dispatch(instruction)
        else:
            yield from opcode.expand(instruction)

    def _dispatch(self, call: Instruction) -> Iterator[Instruction]:
        """A call through a pointer, as a test for each function that it could point to."""
        (pointer, *args), line, done = call.args, call.line, f"called#{next(self.serial)}"
        for name in self.module.pointed_to:
            callee = self.module.functions[name]
            if (len(callee.parameters), len(callee.returns)) == (len(args), len(call.results)):
                differs, other = Register(f"%differs{done}", "pred"), f"{done}:{name}"
                yield Instruction(
                    "setp", ("ne", "u64"), (differs,), (pointer, function_address(name))
                )
                yield Instruction("bra", guard=differs, target=other, line=line)
                yield replace(call, args=tuple(args), target=name)
                yield Instruction("bra", target=done, line=line)
                yield Instruction("label", target=other, line=line)
        lost = Register("%lost", "b8")  # it points to none, so let it be found to point to nothing
        yield Instruction("ld", ("b8",), (lost,), addresses=(Address(ZERO),), line=line)
        yield Instruction("ret", line=line)
        yield Instruction("label", target=done, line=line)

    def add(self, name: str, bound: Mapping[str, str], line: int, callers: tuple[str, ...]) -> None:
        """Append a private copy of a function, with its parameters bound to the caller's."""
        suffix = f"@{next(self.serial)}"

        def rename(register: Register) -> str:
            if not register.type:
                return bound.get(register.name, register.name)
            if variable := self.source_names.get((name, register.name)):
                self.names[register.name + suffix] = variable
            return register.name + suffix

        body = self.module.functions[name].body
        self.named |= {
            i.args[0] for i in body if i.opcode.is_barrier and i.args[1:] and not i.results
        }
        for original in body:
            is_jump = original.role in (Role.JUMP, Role.LABEL)
            instruction = original.renamed(rename, original.target + suffix * is_jump)
            instruction = replace(instruction, line=original.line or line, caller=line)
            if instruction.role is Role.RETURN and callers:
                instruction = replace(instruction, op="bra", target="return" + suffix)
            for simple in self._simple(instruction):
                if simple.role is Role.CALL:
                    self.call(simple, (*callers, name))
                else:
                    self.code.append(simple)
        self.code.append(Instruction("label", target="return" + suffix, line=line))

    def call(self, call: Instruction, callers: tuple[str, ...]) -> None:
        if call.target in _CALLS:
            results = tuple(slot(result, kind="b32") for result in call.results)
            args = tuple(slot(arg) for arg in call.args if isinstance(arg, Register))
            self.code.append(Instruction(_CALLS[call.target], (), results, args, line=call.line))
            return
        if call.target in callers:
            raise refuse("a recursive function", call.line)
        if call.target not in self.module.functions:
            raise refuse_name(call.target, f"`{call.target}`", call.line)
        if len(self.code) > _LONGEST:
            raise refuse(f"a kernel of more than {_LONGEST:,} instructions", call.line)
        callee = self.module.functions[call.target]
        formal, actual = [*callee.parameters, *callee.returns], names((*call.args, *call.results))
        self.add(call.target, dict(zip(formal, actual, strict=True)), call.line, callers)


def flatten(
    module: ParsedModule, entry: str, names: Mapping[tuple[str, str], str]
) -> tuple[list[Instruction], dict[str, str]]:
    """The kernel's instructions, and the source's names for the registers among them."""
    flattener = _Flattener(module, names)
    flattener.add(entry, {}, 0, ())
    return [*flattener.code, Instruction("ret")], flattener.names
