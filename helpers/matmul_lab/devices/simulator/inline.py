"""Flatten a kernel and the functions that it calls into one list of simple instructions.

Afterwards parameters are ordinary registers, and only branches have guards.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...errors import Unsupported
from .ptx import Instruction, Module
from .values import TYPES

_CALLS = {"vprintf": "printf", "__assertfail": "trap"}
_WARP_WIDE = {"shfl", "vote"}
_LONGEST = 200_000  # instructions


def slot(parameter: str, offset: int = 0) -> str:
    """The register that stands for the bytes of a parameter from `offset` on."""
    return f"{parameter}+{offset}"


def refuse(what: str, line: int) -> Unsupported:
    return Unsupported(f"line {line}: the simulator cannot run {what}.")


def _parameter_moves(instruction: Instruction) -> Iterator[Instruction]:
    """`ld.param` and `st.param`, as moves between registers."""
    kind, (parameter, *stored) = instruction.mods[-1], instruction.args
    if kind not in TYPES:
        raise refuse(f"the instruction `{instruction.name}`", instruction.line)
    for i, register in enumerate(instruction.results or stored):
        place = slot(parameter, instruction.offset + i * TYPES[kind].itemsize)
        result, arg = (register, place) if instruction.op == "ld" else (place, register)
        yield Instruction("mov", (kind,), (result,), (arg,), line=instruction.line)


def _simple(instruction: Instruction, serial: Iterator[int]) -> Iterator[Instruction]:
    """The instruction as a series of those that the machine knows."""
    op, mods, args, line = instruction.op, instruction.mods, instruction.args, instruction.line
    if instruction.guard and op != "bra":
        skip, guard = f"skip#{next(serial)}", instruction.guard
        opposite = guard[1:] if guard[0] == "!" else "!" + guard
        yield Instruction("bra", ("guard",), guard=opposite, target=skip, line=line)
        yield from _simple(replace(instruction, guard=""), serial)
        yield Instruction("label", target=skip, line=line)
    elif op in ("ld", "st") and "param" in mods:
        yield from _parameter_moves(instruction)
    elif op in ("bar", "barrier") and "warp" in mods:
        yield Instruction("member", args=args, line=line)
        yield Instruction("meet", ("syncwarp",), args=args, line=line)
        yield Instruction("syncwarp", args=args, line=line)
    elif op in ("bar", "barrier"):
        if "arrive" in mods or "cluster" in mods or len(args) > 1 + ("red" in mods):
            raise refuse(
                f"a barrier for part of a block or for a cluster (`{instruction.name}`)", line
            )
        yield Instruction("bar", line=line)
        if "red" in mods:  # __syncthreads_count and its kin
            yield replace(instruction, op="poll", args=args[1:])
    elif op in _WARP_WIDE and "sync" in mods:
        yield Instruction("member", args=args[-1:], line=line)
        yield Instruction("meet", (op,), args=args[-1:], line=line)
        yield instruction
    elif "cc" in mods or op in ("addc", "subc", "madc"):  # the carry flag becomes a register
        carry_in = "%carry" if op.endswith("c") else "0"
        results = (*instruction.results, "%carry" if "cc" in mods else "_")
        yield replace(instruction, op=op[:3] + "c", results=results, args=(*args, carry_in))
    else:
        yield instruction


class _Flattener:
    def __init__(self, module: Module, names: Mapping[tuple[str, str], str]) -> None:
        self.module, self.source_names = module, names
        self.code: list[Instruction] = []
        self.names: dict[str, str] = {}
        self.serial = itertools.count()

    def add(self, name: str, bound: Mapping[str, str], line: int, callers: tuple[str, ...]) -> None:
        """Append a private copy of a function, with its parameters bound to the caller's."""
        body, copy = self.module.functions[name].body, next(self.serial)
        written = {result for each in body for result in (*each.results, each.target) if result}
        own = {
            register: f"{register}@{copy}"
            for each in body
            for register in (*each.results, *each.reads, each.target * (each.op != "call"))
            if register not in ("", "_")
            and (register in written or register[-1].isdigit())
            and register not in self.module.symbols
            and register not in self.module.functions[name].parameters
        }
        for register, renamed in own.items():
            if (name, register) in self.source_names:
                self.names[renamed] = self.source_names[name, register]
        end = f"return@{copy}"
        for original in body:
            each = replace(
                original.renamed({**own, **bound}), line=original.line or line, caller=line
            )
            if each.op == "ret" and callers:
                each = replace(each, op="bra", target=end)
            for simple in _simple(each, self.serial):
                if simple.op == "call":
                    self.call(simple, (*callers, name))
                else:
                    self.code.append(simple)
        self.code.append(Instruction("label", target=end, line=line))

    def call(self, call: Instruction, callers: tuple[str, ...]) -> None:
        if call.target in _CALLS:
            results, args = tuple(map(slot, call.results)), tuple(map(slot, call.args))
            self.code.append(Instruction(_CALLS[call.target], (), results, args, line=call.line))
            return
        if call.target in callers:
            raise refuse("a recursive function", call.line)
        if call.target not in self.module.functions:
            pointer = call.target.startswith("%")
            raise refuse("a call through a pointer" if pointer else f"`{call.target}`", call.line)
        if len(self.code) > _LONGEST:
            raise refuse(f"a kernel of more than {_LONGEST:,} instructions", call.line)
        callee = self.module.functions[call.target]
        bound = zip(callee.parameters + callee.returns, call.args + call.results, strict=True)
        self.add(call.target, dict(bound), call.line, callers)


def flatten(
    module: Module, entry: str, names: Mapping[tuple[str, str], str]
) -> tuple[list[Instruction], dict[str, str]]:
    """The kernel's instructions, and the source's names for the registers among them."""
    flattener = _Flattener(module, names)
    flattener.add(entry, {}, 0, ())
    return [*flattener.code, Instruction("ret")], flattener.names
