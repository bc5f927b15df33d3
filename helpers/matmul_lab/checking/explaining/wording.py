"""Elements, products and routes, as an explanation writes them."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...devices.simulator.provenance.log import Log
from ...devices.simulator.provenance.sources import Done, Element, Hop, Value
from ...devices.simulator.provenance.terms import Rounding
from ...runtime.memory import Array

_MOST_LISTED, _MOST_LINES = 3, 8
_TYPES = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint", "b": "uint"}


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def times(n: int) -> str:
    return "twice" if n == 2 else count(n, "time")


def tally(right: int, whole: int, noun: str) -> str:
    """A sentence on how many went in rightly."""
    if not whole:
        return "Nothing should go into it."
    if whole == 1:
        return f"Its one {noun} {'went' if right else 'did not go'} in as it should."
    share = {0: "None", whole: "Each"}.get(right, f"{right:,}")
    pronoun = "it" if right in (0, 1, whole) else "they"
    return f"{share} of its {count(whole, noun)} went in as {pronoun} should."


def some(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    """The first few, and how many more there are."""
    if len(items) > most + 1:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return ", ".join(items)


class Wording:
    def __init__(self, names: Sequence[str], inputs: Sequence[Array], log: Log) -> None:
        self._names, self._inputs = names, inputs
        self._has_kernels = len({namer.program.name for namer in log.launches}) > 1
        self._has_launches = len(log.launches) > 1

    @staticmethod
    def subscripted(name: str, index: Sequence[int]) -> str:
        return f"{name}[{', '.join(map(str, index))}]"

    def element(self, element: Element) -> str:
        index = np.unravel_index(element.position, self._inputs[element.array].shape)
        return self.subscripted(self._names[element.array], [int(i) for i in index])

    def element_at(self, element: Element, load: Hop) -> str:
        """With the flat index that a kernel in C++ would use for it, beside such a load."""
        if self._inputs[element.array].ndim == 1 or load.done.event.stage.namer.is_python:
            return self.element(element)
        return f"{self.element(element)} (at index {element.position})"

    def product(self, factors: Sequence[Element], scale: float) -> str:
        constant = [f"{scale:.6g}"] if scale != 1 or not factors else []
        return " * ".join([*constant, *map(self.element, factors)])

    def place(self, hop: Hop) -> str:
        assert hop.region
        return hop.done.event.stage.namer.element(hop.region, hop.offset)

    def _launch(self, done: Done) -> str:
        stage = done.event.stage
        if self._has_kernels:
            return f" in `{stage.namer.program.name}`"
        return f" in launch {stage.launch}" if self._has_launches else ""

    def line(self, done: Done) -> str:
        return f"line {done.line}{self._launch(done)}"

    def lines(self, steps: Iterable[Done]) -> str:
        """Such as "lines 7 and 9"."""
        ordered = sorted((d for d in steps if d.line), key=lambda d: (d.event.stage.launch, d.line))
        launches = {self._launch(done) for done in ordered}
        common = launches.pop() if len(launches) == 1 else ""  # which is said just once
        named = (self.line(done).removeprefix("line ").removesuffix(common) for done in ordered)
        places = [*dict.fromkeys(named)]
        if len(places) < 2:
            return "".join(f"line {place}{common}" for place in places)
        if len(places) > _MOST_LINES + 1:
            return f"lines {some(places, _MOST_LINES)}{common}"
        return f"lines {', '.join(places[:-1])} and {places[-1]}{common}"

    def _code(self, done: Done) -> str:
        return f"{done.line:>5} | {done.event.stage.namer.code(done.line)}"

    def quote(self, sentence: str, done: Done) -> str:
        """A sentence, and the line that it leads up to."""
        return (
            f"{sentence}, on {self.line(done)}:\n{self._code(done)}"
            if done.line
            else f"{sentence}."
        )

    @staticmethod
    def comparison(opening: str, went: Sequence[str], due: Sequence[str]) -> str:
        """What went in and should not have, beside what should have and did not."""
        labels = ("went in:    ", "should have:") if went and due else ("extra:", "missing:")
        rows = zip(labels, (went, due), strict=True)
        return "\n".join([opening, *(f"  {label} {some(items)}" for label, items in rows if items)])

    def _deed(self, hop: Hop, element: Element, is_first: bool) -> str:
        if is_first:
            return f"reads {self.element_at(element, hop)}"
        if hop.region is None:
            return "gets it by a shuffle"
        return f"{'stores it in' if hop.is_store else 'reads it from'} {self.place(hop)}"

    def route(self, value: Value) -> str:
        """The lines by which an element came, each with what a thread did there."""
        assert isinstance(value.origin, Element)
        hops = [hop for hop in value.route if not hop.region or hop.region.space != "local"]
        steps: list[tuple[Done, list[str]]] = []
        for number, hop in enumerate(hops):
            if not steps or (steps[-1][0].line, steps[-1][0].who) != (hop.done.line, hop.done.who):
                steps.append((hop.done, []))
            steps[-1][1].append(self._deed(hop, value.origin, number == 0))
        lines = [f"{self.element(value.origin)} came this way:"]
        for done, deeds in steps:
            lines += [
                self._code(done),
                f"{'':8}{done.who}{self._launch(done)} {', and '.join(deeds)}",
            ]
        return "\n".join(lines)

    def rounding(self, rounding: Rounding) -> str:
        done, kind, exact, kept = rounding
        letters = kind.rstrip("0123456789")
        name = _TYPES[letters] + kind.removeprefix(letters)
        digits = next(n for n in range(6, 18) if f"{exact:.{n}g}" != f"{kept:.{n}g}" or n == 17)
        digits = max(digits, len(f"{abs(exact):.0f}"))
        return self.quote(f"{exact:.{digits}g} becomes {kept:.{digits}g} in {name}", done)
