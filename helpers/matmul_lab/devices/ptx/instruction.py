"""One instruction of PTX, NVIDIA's portable assembly language, and its operands.

    @%p1 ld.global.f32 %f2, [%rd4+16];

has the guard `%p1`, the opcode `ld`, the modifiers `global` and `f32`, the result `%f2`, and an
address that is 16 bytes past `%rd4`.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from .opcodes import OPCODES, UNKNOWN, Effect

Node = TypeVar("Node")


class Register(NamedTuple):
    """A named value. A symbol's address, or a built-in such as `%tid.x`, has no declared type."""

    name: str
    type: str = ""  # such as "f32"
    is_negated: bool = False  # for a predicate that is written `!%p1`


class Immediate(NamedTuple):
    """A constant. A float is given by its bits."""

    value: int


Operand = Register | Immediate
ZERO = Immediate(0)


class Address(NamedTuple):
    base: Operand
    offset: int = 0


def names(operands: Iterable[Operand | None]) -> list[str]:
    """The names of the registers among some operands."""
    return [operand.name for operand in operands if type(operand) is Register]


@dataclass(eq=False)  # never changed, but a frozen one is much slower to make
class Instruction:
    """A label is kept as an instruction too, with the opcode `label`."""

    op: str
    mods: tuple[str, ...] = ()
    results: tuple[Register, ...] = ()
    args: tuple[Operand, ...] = ()
    addresses: tuple[Address, ...] = ()
    guard: Register | None = None
    target: str = ""  # the label of a branch, or the function of a call
    line: int = 0  # in the learner's source; 0 if the compiler does not say
    caller: int = 0  # the line that called the function that it is in, if any

    def __post_init__(self) -> None:
        self.opcode = OPCODES.get(self.op, UNKNOWN)
        self.role = self.opcode.role

    @functools.cached_property
    def name(self) -> str:
        return ".".join((self.op, *self.mods))

    @property
    def is_pure(self) -> bool:
        return self.opcode.effect is Effect.COMPUTE

    @property
    def vector(self) -> int:
        """The elements that a load or a store moves for each thread."""
        return next((int(mod[1]) for mod in self.mods if mod in ("v2", "v4", "v8")), 1)

    @functools.cached_property
    def width(self) -> int:
        """The bytes that a load or a store moves for each thread."""
        return int(self.mods[-1][1:]) // 8 * self.vector

    @functools.cached_property
    def reads(self) -> list[str]:
        """The registers whose values it uses."""
        return names((*(address.base for address in self.addresses), *self.args, self.guard))

    @functools.cached_property
    def writes(self) -> list[str]:
        return names(self.results)

    def reads_besides(self, part: slice | None) -> list[str]:
        """The registers that it uses, apart from this part of its arguments."""
        others = list(self.args)
        del others[part or slice(0)]
        return names((*(address.base for address in self.addresses), *others, self.guard))

    def with_operands(
        self, results: tuple[Register, ...], args: tuple[Operand, ...]
    ) -> "Instruction":
        """As `dataclasses.replace` would make it, in a fraction of the time."""
        rest = self.addresses, self.guard, self.target, self.line, self.caller
        return Instruction(self.op, self.mods, results, args, *rest)

    def renamed(self, rename: Callable[[Register], str], target: str) -> "Instruction":
        def register(old: Register) -> Register:
            return Register(rename(old), old.type, old.is_negated)

        def operand(old: Operand) -> Operand:
            return register(old) if isinstance(old, Register) else old

        return replace(
            self,
            results=tuple(map(register, self.results)),
            args=tuple(map(operand, self.args)),
            addresses=tuple(Address(operand(base), offset) for base, offset in self.addresses),
            guard=self.guard and register(self.guard),
            target=target,
        )


def writers(code: Iterable[Instruction]) -> dict[str, list[Instruction]]:
    """The instructions that set each register."""
    found: dict[str, list[Instruction]] = {}
    for instruction in code:
        for name in instruction.writes:
            found.setdefault(name, []).append(instruction)
    return found


def backward_slice(code: Iterable[Instruction], registers: Iterable[str]) -> set[Instruction]:
    """The instructions that these registers' values come from, directly or not."""
    sources, pending, found = writers(code), list(registers), set()
    while pending:
        for instruction in sources.pop(pending.pop(), ()):
            found.add(instruction)
            pending += instruction.reads
    return found


def forward_slice(code: Iterable[Instruction], registers: Iterable[str]) -> set[str]:
    """These registers, and all that this code makes of them, directly or not."""
    return closure(((read, made) for i in code for read in i.reads for made in i.writes), registers)


def closure(edges: Iterable[tuple[Node, Node]], seeds: Iterable[Node]) -> set[Node]:
    """The seeds, and all that the edges lead to from them."""
    onward: dict[Node, list[Node]] = {}
    for start, end in edges:
        onward.setdefault(start, []).append(end)
    pending, found = list(seeds), set()
    while pending:
        found.add(node := pending.pop())
        pending += onward.pop(node, ())
    return found
