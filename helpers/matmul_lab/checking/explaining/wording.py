"""Elements, products and routes, as an explanation writes them."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...devices.simulator import Namer, listed
from ...devices.simulator.analyses.provenance.log import Done, Hop, Log
from ...devices.simulator.analyses.provenance.sources import Element, Value
from ...devices.simulator.analyses.provenance.terms import Rounding
from ...display.numerals import counted
from ...runtime.memory import Array

_MOST_LISTED, _MOST_LINES = 3, 8
_TYPES = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint", "b": "uint"}


def times(n: int) -> str:
    return "twice" if n == 2 else counted(n, "time")


def tally(right: int, whole: int) -> str:
    """A sentence on how many of a sum's terms are right."""
    if not whole:
        return "The sum should have no terms."
    if whole == 1:
        return f"The sum's one term is {'right' if right else 'wrong'}."
    share = {0: "None", whole: "Each"}.get(right, f"{right:,}")
    verb = "is" if right in (0, 1, whole) else "are"
    return f"{share} of the sum's {whole:,} terms {verb} right."


def quoted(sentence: str, namer: Namer, lines: Iterable[int]) -> str:
    return "\n".join([sentence, *(namer.quote(line) for line in lines if line)])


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

    def name(self, array: int) -> str:
        return self._names[array]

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
        return f"lines {listed(places)}{common}"

    def _code(self, done: Done) -> str:
        return done.event.stage.namer.quote(done.line)

    def quote(self, sentence: str, done: Done) -> str:
        """A sentence, and the line that it leads up to."""
        return (
            f"{sentence}, on {self.line(done)}:\n{self._code(done)}"
            if done.line
            else f"{sentence}."
        )

    @staticmethod
    def comparison(opening: str, went: Sequence[str], due: Sequence[str]) -> str:
        """What a result has and should not, beside what it should have and does not."""
        labels = ("it has:     ", "should have:") if went and due else ("extra:", "missing:")
        rows = zip(labels, (went, due), strict=True)
        return "\n".join([opening, *(f"  {label} {some(items)}" for label, items in rows if items)])

    def _deed(self, hop: Hop, element: Element, is_first: bool) -> str:
        into = " into a fragment" if hop.cell else ""
        if is_first:
            return f"reads {self.element_at(element, hop)}{into}"
        if hop.region is None:
            return "gets it by a shuffle"
        return f"{'stores it in' if hop.is_store else 'reads it from'} {self.place(hop)}{into}"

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
