"""Take a value's arithmetic apart into a sum of products, whatever order it was added up in."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from .....runtime.memory import DType
from ....ptx.instruction import Instruction, Operand, Register
from ....ptx.opcodes import Role
from ....ptx.values import BITS, TYPES
from ...engine.events import Place
from . import lanes
from .log import Lost, Stage
from .sources import Done, Dot, Element, Hop, Sources, Updated, Value, bits_at

_SUMS = Role.ADD, Role.SUBTRACT, Role.MULTIPLY_ADD
_PRODUCTS = Role.MULTIPLY, Role.NEGATE, Role.CONVERT, Role.DIVIDE
_NOT_PLAIN = {"sat", "hi", "relu", "pack"}  # modifiers that do more than round
_TO_WHOLE = {"rni", "rzi", "rmi", "rpi"}
_BYTE = 0xFF


class Typed(NamedTuple):
    """A value, with the PTX type as which it is used."""

    value: Value
    kind: str


@dataclass(frozen=True, eq=False)
class Term:
    scale: float
    factors: tuple[Value, ...]  # each an input's element, or the result of some other function
    done: Done  # the multiplication, or else the addition or the store that took it in

    @property
    def elements(self) -> tuple[Element, ...] | None:
        """Its factors in order, if they are all elements of the inputs."""
        found = [f.origin for f in self.factors if isinstance(f.origin, Element)]
        return tuple(sorted(found)) if len(found) == len(self.factors) else None


class Rounding(NamedTuple):
    """An instruction whose type could not hold its exact result."""

    done: Done
    kind: str
    exact: float
    kept: float


def _size(kind: str) -> int:
    if kind not in TYPES and kind != "bf16":
        raise Lost  # such as a pair of halves
    return TYPES[kind.replace("bf", "f")].itemsize


def kind_of(dtype: DType) -> str:
    """The name of a type in PTX."""
    letter = {"f": "f", "i": "s", "u": "u", "b": "u"}.get(dtype.kind, "bf")
    return f"{letter}{8 * dtype.itemsize}"


def number(bits: int, kind: str) -> float:
    if kind == "bf16":
        return number(bits % 2**16 << 16, "f32")
    size = _size(kind)
    found: float = np.array(bits % 2 ** (8 * size), BITS[size]).view(TYPES[kind]).item()
    return found


def _held_as(kind: str) -> str:
    return "f32" if kind == "tf32" else kind


def _result_kind(instruction: Instruction) -> str:
    kind = _held_as(instruction.mods[-2 if instruction.role is Role.CONVERT else -1])
    return f"{kind[0]}{2 * int(kind[1:])}" if "wide" in instruction.mods else kind


def _plain_role(origin: object) -> Role:
    """That of the instruction that made a value, if it is ordinary arithmetic."""
    if not isinstance(origin, Done) or _NOT_PLAIN.intersection(origin.event.instruction.mods):
        return Role.NONE
    instruction = origin.event.instruction
    is_whole = instruction.mods[-1][0] in "su"
    rounds = _TO_WHOLE.intersection(instruction.mods) and instruction.mods[-2][0] == "f"
    return (
        Role.NONE if rounds or (instruction.role is Role.DIVIDE and is_whole) else instruction.role
    )


def _exact(instruction: Instruction, args: list[float]) -> float:
    if instruction.role is Role.DIVIDE:  # of floats
        return args[0] / args[1] if args[1] else math.nan
    assert instruction.opcode.exact
    return cast(float, instruction.opcode.exact[0](*args))


def _is_byte_read(whole: Typed, mask: Typed) -> bool:
    """A byte is kept in a register of 16 bits, and loses what overflowed only when it is read."""
    widening = whole.value.origin
    return (
        mask.value.bits == _BYTE < whole.value.bits
        and isinstance(widening, Done)
        and widening.event.instruction.role is Role.CONVERT
        and widening.event.instruction.mods[-1] == "u16"
    )


class Algebra:
    """It remembers the roundings and the threads that it meets on its way."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.roundings: set[Rounding] = set()
        self.steps: set[Done] = set()  # the arithmetic
        self.threads: set[tuple[Stage, Place]] = set()
        self.fragment_stores: list[Hop] = []

    def _dot_product(self, dot: Dot) -> list[list[Typed]]:
        """The factors of each addend of a tensor core's sum."""
        self.steps.add(dot.done)
        event, addends = dot.done.event, []
        for factors in lanes.dot_product(event.instruction, dot.slot):
            addends.append([self._element(dot, slot, _held_as(kind)) for slot, kind in factors])
        kind = addends[-1][0].kind
        exact = sum(math.prod(number(v.bits, k) for v, k in factors) for factors in addends)
        bits = bits_at(event.results[dot.slot.register], dot.slot.place) >> 8 * dot.slot.start
        if (kept := number(bits, kind)) != exact and math.isfinite(exact):
            self.roundings.add(Rounding(dot.done, kind, exact, kept))
        return addends

    def _element(self, dot: Dot, slot: lanes.Slot, kind: str) -> Typed:
        holder = Done(dot.done.event, slot.place)
        return Typed(self.sources.argument(holder, slot.register, _size(kind), slot.start), kind)

    def operands(self, origin: Done | Dot | Updated, kind: str) -> tuple[Done, list[Typed]]:
        """The instruction that made a value of this type, and all that it was made from."""
        if isinstance(origin, Dot):
            return origin.done, [each for factors in self._dot_product(origin) for each in factors]
        if isinstance(origin, Done):
            return origin, self._arguments(origin)
        added = [each for hop in origin.updates for each in self._updating(hop.done, kind)]
        return origin.updates[-1].done, [Typed(origin.earlier, kind), *added]

    def _arguments(self, done: Done) -> list[Typed]:
        self.sources.spend()
        self.steps.add(done)
        instruction = done.event.instruction
        kinds = [instruction.mods[-1]] * len(instruction.args)
        if instruction.role is Role.MULTIPLY_ADD:
            kinds[2] = _result_kind(instruction)
        args = [Typed(self.sources.argument(done, i, _size(k)), k) for i, k in enumerate(kinds)]
        if (role := _plain_role(done)) in (*_SUMS, *_PRODUCTS):
            exact = _exact(instruction, [number(value.bits, kind) for value, kind in args])
            kind = _result_kind(instruction)
            kept = number(bits_at(done.event.results[0], done.place), kind)
            if kept != exact and math.isfinite(exact):
                self.roundings.add(Rounding(done, kind, exact, kept))
        elif role is Role.AND and _is_byte_read(*args):
            whole = args[0].value.bits
            self.roundings.add(Rounding(done, "u8", whole, whole & _BYTE))
        for value, _ in args:
            self._meet(value)
        return args

    def _meet(self, value: Value) -> None:
        self.threads.update(hop.done.thread for hop in value.route)
        self.fragment_stores += [
            hop for hop in value.route if hop.done.event.instruction.role is Role.FRAGMENT_STORE
        ]

    def _product(self, pending: list[Typed]) -> tuple[float, list[Typed]]:
        """A product as a constant and its other factors."""
        scale, factors, pending = 1.0, [], pending[::-1]
        while pending:
            value, kind = typed = pending.pop()
            role, origin = _plain_role(value.origin), value.origin
            if origin is None:
                scale *= number(value.bits, kind)
            elif role not in _PRODUCTS or not isinstance(origin, Done):
                factors.append(typed)
            elif role is Role.CONVERT:  # it goes on by the same route
                ((before, before_kind),) = self._arguments(origin)
                if before.origin is None:
                    scale *= number(value.bits, kind)
                else:
                    whole_way = Value(before.bits, before.origin, before.route + value.route)
                    pending.append(Typed(whole_way, before_kind))
            elif role is Role.DIVIDE:
                top, bottom = self._arguments(origin)
                divisor, others = self._product([bottom])
                if others or not divisor:
                    factors.append(typed)
                else:
                    scale /= divisor
                    pending.append(top)
            else:
                scale *= -1 if role is Role.NEGATE else 1
                pending += self._arguments(origin)[::-1]
        return scale, factors

    def _is_finite(self, typed: Typed) -> bool:
        return typed.value.bits < 0 or math.isfinite(number(typed.value.bits, typed.kind))

    def _addends(self, typed: Typed, user: Done) -> list[tuple[float, list[Typed], Done]] | None:
        """The products that a value is the sum of, each with its sign; None if it is no sum."""
        origin = typed.value.origin
        if isinstance(origin, Dot):
            return [(1.0, factors, origin.done) for factors in self._dot_product(origin)]
        if isinstance(origin, Updated):
            if any("add" not in hop.done.event.instruction.mods for hop in origin.updates):
                return None
            added = [
                (1.0, self._updating(hop.done, typed.kind), hop.done) for hop in origin.updates
            ]
            return [(1.0, [Typed(origin.earlier, typed.kind)], user), *added]
        if not isinstance(origin, Done) or (role := _plain_role(origin)) not in _SUMS:
            return None
        *first, last = self._arguments(origin)
        return [(1.0, first, origin), (-1.0 if role is Role.SUBTRACT else 1.0, [last], origin)]

    def _updating(self, atomic: Done, kind: str) -> list[Typed]:
        instruction = atomic.event.instruction
        if {"cas", "exch"}.intersection(instruction.mods) or _size(instruction.mods[-1]) != _size(
            kind
        ):
            raise Lost
        self.threads.add(atomic.thread)
        return [Typed(value, kind) for value, _ in self._arguments(atomic)]

    def terms(self, product: list[Typed], user: Done) -> list[Term]:
        """The terms of a product of values, in the order in which they were worked out."""
        found, pending = [], [(1.0, product, user)]
        while pending:
            outer, product, user = pending.pop()
            origin = product[0].value.origin
            if (
                len(product) == 1
                and isinstance(origin, Done)
                and _plain_role(origin) is Role.MULTIPLY
            ):
                user = origin
            for value, _ in product:
                self._meet(value)
            scale, factors = self._product(product)
            if not (scale := scale * outer) and all(map(self._is_finite, factors)):
                continue  # as where a tile is padded with zeros
            if scale and len(factors) == 1 and (addends := self._addends(factors[0], user)):
                pending += [(scale * sign, parts, done) for sign, parts, done in addends]
            else:
                found.append(Term(scale, tuple(value for value, _ in factors), user))
        # Those of one matrix product were found last first.
        return sorted(found[::-1], key=lambda term: (term.done.event.time, term.done.place))

    def element_in(self, value: Value) -> Element | None:
        """The element that a value is, perhaps converted or scaled."""
        _, factors = self._product([Typed(value, "b64")])
        origin = factors[0].value.origin if len(factors) == 1 else None
        return origin if isinstance(origin, Element) else None

    def product_at(self, done: Done) -> list[Term]:
        """What one multiplication works out."""
        return self.terms(self._arguments(done)[:2], done)

    def _inner(self, origin: Done | Dot | Updated) -> Iterator[Term]:
        if isinstance(origin, Dot):
            for factors in self._dot_product(origin):
                yield from self.terms(factors, origin.done)
            return
        if isinstance(origin, Updated):
            kind = origin.updates[0].done.event.instruction.mods[-1]
            yield from self.terms([Typed(origin.earlier, kind)], origin.updates[0].done)
            for hop in origin.updates:
                yield from self.terms(self._updating(hop.done, kind), hop.done)
            return
        args = self._arguments(origin)
        is_fused = _plain_role(origin) is Role.MULTIPLY_ADD
        for product in (args[:2], args[2:]) if is_fused else ([arg] for arg in args):
            yield from self.terms(product, origin)

    def elements(self, values: list[Value]) -> dict[Element, Value]:
        """All the elements that some values were worked out from, by whatever functions."""
        found: dict[Element, Value] = {}
        seen, pending = set(), values[::-1]
        while pending:
            origin = (value := pending.pop()).origin
            if isinstance(origin, Element):
                found.setdefault(origin, value)
            elif (
                origin
                and (key := origin.updates if isinstance(origin, Updated) else origin) not in seen
            ):
                seen.add(key)
                pending += [factor for term in self._inner(origin) for factor in term.factors]
        return found

    def winner(self, typed: Typed) -> tuple[Value, Done] | None:
        """If a value is a minimum or a maximum, the entry that won, and where it first did."""
        found = None
        while isinstance(done := typed.value.origin, Done):
            if done.event.instruction.role is not Role.EXTREME:
                break
            same = [arg for arg in self._arguments(done) if arg.value.bits == typed.value.bits]
            if not same:
                break
            typed, found = same[0], (same[0].value, done)
        return found

    def steering(self) -> dict[Element, Value]:
        """The elements that chose a branch or an address for any thread that has been met."""
        found: dict[Element, Value] = {}
        asked: set[tuple[Stage, Place]] = set()
        followed: set[tuple[Done, Operand]] = set()
        while (threads := self.threads - asked) or self.sources.conditions:
            asked |= threads
            choices = [(done, done.event.instruction.args[2]) for done in self.sources.conditions]
            self.sources.conditions = []
            for stage, place in threads:
                choices += [
                    (Done(e, place), chooser) for e, chooser in stage.choices if e.has(place)
                ]
            values = [
                self.sources.register(done, chooser, _size(chooser.type or "b64"), 0, 0)
                for done, chooser in choices
                if isinstance(chooser, Register) and (done, chooser) not in followed
            ]
            followed.update(choices)
            found = self.elements(values) | found
        return found
