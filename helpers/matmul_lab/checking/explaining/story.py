"""Follow one wrong element back: who wrote it, what it is made of, and what it should be."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...devices.ptx.opcodes import Role
from ...devices.simulator.analyses.provenance import not_finite, readers
from ...devices.simulator.analyses.provenance.log import Hop, Lost
from ...devices.simulator.analyses.provenance.sources import Element, Value
from ...devices.simulator.analyses.provenance.terms import Algebra, Rounding, Term, kind_of
from ...display.numerals import counted
from ...runtime.memory import Shape
from ..trials import WRONG, Output, Trial
from . import fragments
from .expected import Expected, Terms, owner_of
from .not_finite import describe
from .replays import replay
from .routes import Routes
from .wording import Wording, some, tally, times

_SHARE_OF_ERROR = 0.05  # that roundings must account for, to be blamed
_SAME_CONSTANT = 2e-3  # relative: a constant may have been rounded to float16
_ALL_IN_PLACE = "No element is seen to be out of place. Check the conditions, and the arithmetic."


def _is_atomic(store: Hop) -> bool:
    return store.done.instruction.opcode.access == "atomic"


class _Story:
    def __init__(self, trial: Trial, launcher: Callable[..., Any], output: Output, cell: Shape):
        self.trial, self.output, self.cell = trial, output, cell
        self.sources, out = replay(trial, launcher, output.place)
        # That build may round otherwise than the one that was judged.
        again = trial.judge_one(self.sources.inputs, out.read(), output.number)
        if not again or again.cells is None or again.cells[cell] != WRONG:
            raise Lost
        self.algebra = Algebra(self.sources)
        self.words = Wording(trial.problem.names, self.sources.inputs, self.sources.log)
        self.routes = Routes(self.algebra, self.words)
        self.name = self.words.subscripted(output.name, cell)
        self.kind, self.size = kind_of(out.dtype), out.dtype.itemsize
        self.offset = int(np.ravel_multi_index(cell, out.shape)) * self.size
        self.allocation = out.allocation
        self.region = self.sources.log.region_of(out.allocation)
        self.stores = list(self.sources.stores_to(self.region, self.offset, self.size))
        self.is_overwritten = False

    def paragraphs(self) -> Iterator[str]:
        if not self.stores:
            yield f"No thread writes {self.name}."
            return
        yield self._writer()
        value = self.sources.held(self.region, self.offset, self.size).used_as(self.kind)
        yield from self._overwritten(value)
        if cause := self._not_finite(value):
            yield cause
        terms = self.algebra.terms([value], self.stores[0].done)
        elements = self.algebra.elements([factor for term in terms for factor in term.factors])
        rounding, lines = self._worst_rounding(value), self.words.lines(self.algebra.steps)
        expected, steering = (
            Expected(self.trial, self.output.number, self.cell),
            self.algebra.steering(),
        )
        is_sum = not steering and all(term.elements is not None for term in terms)
        if expected.terms is not None and is_sum:
            what, differences = "terms", self._by_terms(terms, expected.terms, lines)
        elif elements or not steering:
            what, differences = "elements", self._by_elements(elements, expected, steering)
        else:
            yield from self._by_choices(expected, steering)
            return
        if first := next(differences, ""):
            yield first
            yield from differences
        elif cause:
            return
        elif rounding:
            yield f"It has the right {what}, but loses digits. {self.words.rounding(rounding)}"
        elif culprit := self._winning_constant(value):
            yield f"It has the right {what}, but {culprit}"
        elif steering:
            yield _ALL_IN_PLACE
        elif lines:
            yield f"It has the right {what}, so check what is done with them, on {lines}."

    def _writer(self) -> str:
        last, name = self.stores[0].done, self.name
        if last.instruction.role is Role.FRAGMENT_STORE:
            return self.words.quote(f"{name} is stored by the warp of {last.who}", last)
        if _is_atomic(self.stores[0]):
            updates = sum(map(_is_atomic, self.stores))
            how = f"{updates:,} atomic updates, the last" if updates > 1 else "one atomic update,"
            return self.words.quote(f"{name} gets {how} by {last.who}", last)
        return self.words.quote(f"{name} is written by {last.who}", last)

    def _winning_constant(self, final: Value) -> str:
        """As when a maximum of negative numbers starts at zero."""
        won = self.algebra.winner(final)
        if not won or self.algebra.elements([won[0]]):
            return ""
        constant = f"{final.number:.6g}"
        found = self.words.quote(f"a {constant} that comes from no input beats them", won[1])
        return f"{found}\nThe starting value, and any spare slot, must hold what can never win."

    def _not_finite(self, final: Value) -> str:
        got, makings = float(self.output.got[self.cell]), []
        with contextlib.suppress(Lost):
            if not math.isfinite(got):
                makings = not_finite.makings(Algebra(self.sources), final, got, self.stores[0].done)
        return describe(makings, self.words) if makings else ""

    def _overwritten(self, final: Value) -> Iterator[str]:
        """An earlier store of a number of its own, of which the last store takes no notice."""
        last, earlier = self.stores[0], self.stores[:2][-1]
        if last is earlier or _is_atomic(last):
            return
        last_read = readers.last_reads(self.sources.log, self.allocation)[self.offset]
        if last_read > earlier.done.event.time:
            return
        held = "what"
        if not _is_atomic(earlier):
            value = self.sources.stored(earlier, self.size)
            if value.origin is None or value.bits == final.bits:
                return
            held = f"the {value.used_as(self.kind).number:.6g} that"
        self.is_overwritten = True
        who = "it" if earlier.done.thread == last.done.thread else earlier.done.who
        yield (
            f"That overwrites {held} {who} had put there on {self.words.line(earlier.done)}, and "
            f"which nothing had read. In all, {self.name} is written {times(len(self.stores))}."
        )

    def _by_terms(self, terms: list[Term], wanted: Terms, lines: str) -> Iterator[str]:
        groups: dict[tuple[Element, ...], list[Term]] = defaultdict(list)
        for term in terms:
            groups[term.elements or ()].append(term)
        # Terms that cancel are no terms, but an infinity times zero is one.
        totals = {key: sum(term.scale for term in group) for key, group in groups.items()}
        got = {key: scale for key, scale in totals.items() if scale or not groups[key][0].scale}
        extra, missing = [k for k in got if k not in wanted], [k for k in wanted if k not in got]
        scaled = [
            key
            for key, scale in got.items()
            if key in wanted and not math.isclose(scale, wanted[key], rel_tol=_SAME_CONSTANT)
        ]
        if not (extra or missing or scaled):
            return
        went = [self.words.product(key, got[key]) for key in (*extra, *scaled)]
        due = [self.words.product(key, wanted[key]) for key in (*missing, *scaled)]
        # Where the reference only moves an element, as a transpose does, there is no sum.
        is_copy = [(len(factors), scale) for factors, scale in wanted.items()] == [(1, 1)]
        opening = tally(len(wanted) - len(due), len(wanted))
        opening += " But it has others too." * (bool(wanted) and not due)
        if is_copy:
            opening = f"It should be a copy of {self.words.product(min(wanted), 1)}."
        yield self.words.comparison(opening, went, due)
        wrong_term = self.routes.wrong_copy if is_copy else self.routes.wrong_term
        if extra and (cure := fragments.cure(self.algebra, terms, wanted, self.words)):
            yield wrong_term(cure.term, [cure.mended])
            yield cure.words
        elif extra:
            if owner := owner_of(got, self.trial, self.output):
                other = self.words.subscripted(self.output.name, owner)
                yield f"That is what belongs in {other}, so the reads and the store disagree."
            if owner and (stores := self.algebra.fragment_stores):
                advice = "Check the corner, the leading dimension and the layout of the store"
                yield self.words.quote(advice, stores[0].done)
            yield wrong_term(groups[extra[0]][0], missing)
        elif scaled:
            yield self.routes.reweighed(groups[scaled[0]], lines)
        elif not self.is_overwritten:
            yield from self.routes.missing_term(missing[0], self.stores[0])

    def _by_elements(
        self, elements: dict[Element, Value], expected: Expected, steering: dict[Element, Value]
    ) -> Iterator[str]:
        missing = sorted(expected.elements - elements.keys() - steering.keys())
        extra = [element for element in sorted(elements) if expected.ignores(element)]
        if not (extra or missing):
            return
        opening = "The right answer depends on more elements than were used."
        if extra:
            strays = counted(len(extra), "element")
            opening = f"It uses {strays} on which the right answer does not depend."
        went, due = (list(map(self.words.element, group)) for group in (extra, missing))
        yield self.words.comparison(opening, went, due)
        if extra:
            wanted = next((element for element in missing if element.array == extra[0].array), None)
            yield self.routes.wrong_factor(elements[extra[0]], wanted)
        elif not self.is_overwritten:
            yield from self.routes.missing_term(missing[:1], self.stores[0])

    def _by_choices(self, expected: Expected, steering: dict[Element, Value]) -> Iterator[str]:
        """As in a histogram, the inputs may only say where a number goes, or whether."""
        if not any(step.instruction.opcode.access == "atomic" for step in self.algebra.steps):
            # Then all that had a say is known, as when a thread counts what passes a test.
            yield from list(self._by_elements(steering, expected, {})) or [_ALL_IN_PLACE]
            return
        inputs = self.sources.inputs
        shown = [
            f"{self.words.element(e)} = {float(inputs[e.array].flat[e.position]):.6g}"
            for e in sorted(steering)
        ]
        yield (
            "The inputs are not added into it, but decide what is counted. The threads behind it "
            f"looked at {some(shown, 6)}. Is each element dealt with by exactly one thread?"
        )
        if unread := expected.elements.difference(readers.elements_read(self.sources)):
            yield from self.routes.missing_term([min(unread)], self.stores[0])

    def _worst_rounding(self, final: Value) -> Rounding | None:
        """The largest loss in a type that does not suit the output's, if such losses matter."""
        is_float = "f" in self.kind
        least_bits = 8 * max(self.size, 4)  # C does its arithmetic in int or float at least

        def is_to_blame(rounding: Rounding) -> bool:
            done, kind = rounding.done, rounding.kind
            if done == final.origin and done.instruction.role is Role.CONVERT and kind == self.kind:
                return False  # the one rounding that a result needs
            return ("f" in kind) != is_float or int(kind.lstrip("bfsu")) < least_bits

        losses = {r: abs(r.exact - r.kept) for r in self.algebra.roundings if is_to_blame(r)}
        error = abs(float(self.output.got[self.cell]) - float(self.output.expected[self.cell]))
        if not losses or not sum(losses.values()) >= _SHARE_OF_ERROR * error:
            return None
        return max(losses, key=lambda rounding: (losses[rounding], -rounding.done.event.time))


def tell(trial: Trial, launcher: Callable[..., Any], output: Output, cell: Shape) -> Iterator[str]:
    """Paragraphs on one element of the output: as many as can be said for certain."""
    with contextlib.suppress(Lost):
        yield from _Story(trial, launcher, output, cell).paragraphs()
