"""Take a value's arithmetic apart into a sum of products, whatever order it was added up in."""

import math
from typing import NamedTuple, cast

from .....runtime.memory import DType
from ....ptx.instruction import Instruction, Operand, Register
from ....ptx.opcodes import Role
from ...engine.events import Place
from . import lanes
from .lanes import Slot
from .log import Done, Hop, Lost, Stage
from .sources import Element, Sources, Updated, Value, bits_at, size_of

_SUMS = Role.ADD, Role.SUBTRACT, Role.MULTIPLY_ADD
_PRODUCTS = Role.MULTIPLY, Role.NEGATE, Role.CONVERT, Role.DIVIDE
_NOT_PLAIN = {"sat", "hi", "relu", "pack"}  # modifiers that do more than round
_TO_WHOLE = {"rni", "rzi", "rmi", "rpi"}
_BYTE = 0xFF


class Term(NamedTuple):
    scale: float
    factors: list[Value]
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


def kind_of(dtype: DType) -> str:
    """The name of a type in PTX."""
    letter = {"f": "f", "i": "s", "u": "u", "b": "u"}.get(dtype.kind, "bf")
    return f"{letter}{8 * dtype.itemsize}"


def _held_as(kind: str) -> str:
    return "f32" if kind == "tf32" else kind


def _result_kind(instruction: Instruction) -> str:
    kind = _held_as(instruction.mods[-2 if instruction.role is Role.CONVERT else -1])
    return f"{kind[0]}{2 * int(kind[1:])}" if "wide" in instruction.mods else kind


def _plain_role(origin: object) -> Role:
    """That of the instruction that made a value, if it is ordinary arithmetic."""
    if not isinstance(origin, Done) or _NOT_PLAIN.intersection(origin.instruction.mods):
        return Role.NONE
    mods, role = origin.instruction.mods, origin.instruction.role
    rounds = _TO_WHOLE.intersection(mods) and mods[-2][0] == "f"
    return Role.NONE if rounds or (role is Role.DIVIDE and mods[-1][0] in "su") else role


def _is_sum(origin: object) -> bool:
    if isinstance(origin, Updated):
        return all("add" in update.instruction.mods for update in origin.updates)
    return isinstance(origin, Slot) or _plain_role(origin) in _SUMS


def _exact(instruction: Instruction, args: list[float]) -> float:
    if instruction.role is Role.DIVIDE:  # of floats
        return args[0] / args[1] if args[1] else math.nan
    assert instruction.opcode.exact
    return cast(float, instruction.opcode.exact[0](*args))


def _is_byte_read(whole: Value, mask: Value) -> bool:
    """A byte is kept in a register of 16 bits, and loses what overflowed only when it is read."""
    is_widened = _plain_role(whole.origin) is Role.CONVERT
    is_narrow = is_widened and cast(Done, whole.origin).instruction.mods[-1] == "u16"
    return is_narrow and mask.bits == _BYTE < whole.bits


class Algebra:
    """It remembers the roundings and the threads that it meets on its way."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.roundings: set[Rounding] = set()
        self.steps: set[Done] = set()  # the arithmetic
        self.threads: set[tuple[Stage, Place]] = set()
        self.fragment_stores: list[Hop] = []

    def _argument(self, slot: Slot, kind: str) -> Value:
        return self.sources.argument(slot, size_of(kind)).used_as(kind)

    def _note_rounding(self, result: Slot, kind: str, exact: float) -> None:
        done, register, start = result
        kept = Value(bits_at(done.event.results[register], done.place) >> 8 * start, kind=kind)
        if kept.number != exact and math.isfinite(exact):
            self.roundings.add(Rounding(done, kind, exact, kept.number))

    def parts(self, value: Value, user: Done | None = None) -> list[Term]:
        """All that a value was directly made from: a sum's addends, or else its arguments."""
        if isinstance(origin := value.origin, Updated):
            added = [Term(1, self._updating(each, value.kind), each) for each in origin.updates]
            return [Term(1, [origin.earlier.used_as(value.kind)], user or added[0].done), *added]
        if isinstance(origin, Slot):
            self.steps.add(origin.done)
            addends = [
                [self._argument(slot, _held_as(kind)) for slot, kind in factors]
                for factors in lanes.dot_product(origin)
            ]
            exact = sum(math.prod(factor.number for factor in factors) for factors in addends)
            self._note_rounding(origin, addends[-1][0].kind, exact)
            return [Term(1, factors, origin.done) for factors in addends]
        args = self._arguments(done := cast(Done, origin))
        if (role := _plain_role(done)) not in _SUMS:
            return [Term(1, [arg], done) for arg in args]
        return [Term(1, args[:-1], done), Term(-1 if role is Role.SUBTRACT else 1, args[-1:], done)]

    def _updating(self, atomic: Done, kind: str) -> list[Value]:
        mods = atomic.instruction.mods
        if "cas" in mods or "exch" in mods or size_of(mods[-1]) != size_of(kind):
            raise Lost
        self.threads.add(atomic.thread)
        return [value.used_as(kind) for value in self._arguments(atomic)]

    def _arguments(self, done: Done) -> list[Value]:
        self.sources.spend()
        self.steps.add(done)
        instruction = done.instruction
        kinds = [instruction.mods[-1]] * len(instruction.args)
        if instruction.role is Role.MULTIPLY_ADD:
            kinds[2] = _result_kind(instruction)
        args = [self._argument(Slot(done, i), kind) for i, kind in enumerate(kinds)]
        if (role := _plain_role(done)) in (*_SUMS, *_PRODUCTS):
            exact = _exact(instruction, [arg.number for arg in args])
            self._note_rounding(Slot(done, 0), _result_kind(instruction), exact)
        elif role is Role.AND and _is_byte_read(*args):
            self._note_rounding(Slot(done, 0), "u8", args[0].bits)
        self._meet(args)
        return args

    def _meet(self, values: list[Value]) -> None:
        for hop in (hop for value in values for hop in value.route):
            self.threads.add(hop.done.thread)
            if hop.done.instruction.role is Role.FRAGMENT_STORE:
                self.fragment_stores.append(hop)

    def _product(self, pending: list[Value]) -> tuple[float, list[Value]]:
        """A product as a constant and its other factors."""
        scale, factors, pending = 1.0, [], pending[::-1]
        while pending:
            role = _plain_role(origin := (value := pending.pop()).origin)
            if origin is None:
                scale *= value.number
            elif role not in _PRODUCTS or not isinstance(origin, Done):
                factors.append(value)
            elif role is Role.CONVERT:  # it goes on by the same route
                (before,) = self._arguments(origin)
                constant = Value(value.bits, kind=value.kind)
                pending.append(before.via(*value.route) if before.origin else constant)
            elif role is Role.DIVIDE:
                top, bottom = self._arguments(origin)
                divisor, others = self._product([bottom])
                if others or not divisor:
                    factors.append(value)
                else:
                    scale /= divisor
                    pending.append(top)
            else:
                scale *= -1 if role is Role.NEGATE else 1
                pending += self._arguments(origin)[::-1]
        return scale, factors

    def terms(self, product: list[Value], user: Done) -> list[Term]:
        """The terms of a product of values, in the order in which they were worked out.

        Each of their factors is an input's element, or the result of some other function.
        """
        found, pending = [], [Term(1, product, user)]
        while pending:
            outer, product, user = pending.pop()
            if len(product) == 1 and _plain_role(product[0].origin) is Role.MULTIPLY:
                user = cast(Done, product[0].origin)
            self._meet(product)
            scale, factors = self._product(product)
            if not (scale := scale * outer) and all(math.isfinite(f.number) for f in factors):
                continue  # as where a tile is padded with zeros
            if scale and len(factors) == 1 and _is_sum(factors[0].origin):
                addends = self.parts(factors[0], user)
                pending += [part._replace(scale=scale * part.scale) for part in addends]
            else:
                found.append(Term(scale, factors, user))
        # Those of one matrix product were found last first.
        return sorted(found[::-1], key=lambda term: (term.done.event.time, term.done.place))

    def element_in(self, value: Value) -> Element | None:
        """The element that a value is, perhaps converted or scaled."""
        _, factors = self._product([value])
        origin = factors[0].origin if len(factors) == 1 else None
        return origin if isinstance(origin, Element) else None

    def product_at(self, done: Done) -> list[Term]:
        """What one multiplication works out."""
        return self.terms(self._arguments(done)[:2], done)

    def elements(self, values: list[Value]) -> dict[Element, Value]:
        """All the elements that some values were worked out from, by whatever functions."""
        found: dict[Element, Value] = {}
        seen, pending = set(), values[::-1]
        while pending:
            origin = (value := pending.pop()).origin
            if isinstance(origin, Element):
                found.setdefault(origin, value)
            elif origin and origin not in seen:
                seen.add(origin)
                if isinstance(origin, Updated):  # whatever it is used as
                    value = value.used_as(origin.updates[0].instruction.mods[-1])
                for _, factors, done in self.parts(value):
                    pending += [f for term in self.terms(factors, done) for f in term.factors]
        return found

    def winner(self, value: Value) -> tuple[Value, Done] | None:
        """If a value is a minimum or a maximum, the entry that won, and where it first did."""
        found = None
        while isinstance(done := value.origin, Done) and done.instruction.role is Role.EXTREME:
            if not (same := [arg for arg in self._arguments(done) if arg.bits == value.bits]):
                break
            value, found = same[0], (same[0], done)
        return found

    def steering(self) -> dict[Element, Value]:
        """The elements that chose a branch or an address for any thread that has been met."""
        found: dict[Element, Value] = {}
        asked: set[tuple[Stage, Place]] = set()
        followed: set[tuple[Done, Operand]] = set()
        while (threads := self.threads - asked) or self.sources.conditions:
            asked |= threads
            choices = [(done, done.instruction.args[2]) for done in self.sources.conditions]
            self.sources.conditions = []
            for stage, place in threads:
                choices += [(Done(e, place), by) for e, by in stage.choices if e.has(place)]
            values = [
                self.sources.register(done, chooser, size_of(chooser.type or "b64"), 0, 0)
                for done, chooser in choices
                if isinstance(chooser, Register) and (done, chooser) not in followed
            ]
            followed.update(choices)
            found = self.elements(values) | found
        return found
