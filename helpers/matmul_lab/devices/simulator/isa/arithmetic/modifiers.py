"""The modifiers of an instruction, such as the `rz`, `sat` and `f32` of `add.rz.sat.f32`."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from ....ptx.values import TYPES, Type

Function = Callable[..., Any]
Meaning = tuple[Function, Sequence[Type]]  # what to compute, and the type of each argument

INTEGER_TYPES = tuple(f"{letter}{width}" for letter in "bus" for width in (8, 16, 32, 64))


class Modifiers:
    """A builder takes the modifiers that it understands, so none can be ignored by mistake."""

    def __init__(self, op: str, mods: Sequence[str], arguments: int = 0, results: int = 1) -> None:
        self.op, self.arguments, self.results = op, arguments, results
        self._left = list(mods)

    def take(self, options: Collection[str]) -> str:
        """The first modifier that is one of these, or an empty string."""
        found = next((mod for mod in self._left if mod in options), "")
        if found:
            self._left.remove(found)
        return found

    def require(self, options: Collection[str]) -> str:
        if not (found := self.take(options)):
            raise KeyError(f"{self.op} needs one of {', '.join(options)}")
        return found

    def has(self, flag: str) -> bool:
        return bool(self.take((flag,)))

    def are_only(self, default: str = "") -> bool:
        """Whether nothing is left but perhaps this one, which is then taken."""
        return not self._left or (self._left == [default] and self.has(default))

    def integer(self) -> Type:
        """The next integer type."""
        return TYPES[self.require(INTEGER_TYPES)]

    def finish(self, allowing: Collection[str] = ()) -> None:
        """Refuse any that have not been taken, apart from these, which change nothing."""
        if unknown := [mod for mod in self._left if mod not in allowing]:
            raise KeyError(f"{self.op} with {', '.join(unknown)}")


Builder = Callable[[Modifiers], Meaning]


def plain(function: Function, arguments: int) -> Builder:
    """For an instruction on integers or predicates whose only modifier is its type."""
    kinds = (*INTEGER_TYPES, "pred")
    return lambda modifiers: (function, [TYPES[modifiers.require(kinds)]] * arguments)
