"""The place at which a kernel parts from the reference: the route of one wrong or missing term."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from ...devices.ptx.opcodes import Role
from ...devices.simulator.analyses.provenance.log import Done, Hop, Lost
from ...devices.simulator.analyses.provenance.readers import of_element, unread_stores
from ...devices.simulator.analyses.provenance.sources import Element, Value
from ...devices.simulator.analyses.provenance.terms import Algebra, Term
from .wording import Wording, times

_MOST_SLOTS = 1 << 13  # of a shared array, that are searched for an element
_MOST_PRODUCTS = 5000  # of one thread, likewise
_MOST_READERS = 1 << 14
_MOST_STORES = 64  # that nothing reads, which are searched for a term
_CHECK_BOUNDS = "Check the index, the guards, and where the loops start and end."


class Routes:
    def __init__(self, algebra: Algebra, words: Wording) -> None:
        self.algebra, self.sources, self.words = algebra, algebra.sources, words

    def _slot_of(self, wanted: Element, load: Hop) -> Hop | None:
        """The store that had put an element in the array that this load reads, if any had."""
        region, size = load.region, self.sources.inputs[wanted.array].itemsize
        if not region or region.size > _MOST_SLOTS * size:
            raise Lost
        for offset in range(0, region.size - size + 1, size):
            store = next(self.sources.stores_to(region, offset, size, load.done), None)
            if store and self.algebra.element_in(self.sources.stored(store, size)) == wanted:
                return store
        return None

    def _whereabouts(self, wanted: Element, value: Value, users: list[Done]) -> str:
        """Where the element that was needed was, when this one was taken in its place."""
        words, name = self.words, self.words.element(wanted)
        shared = [hop for hop in value.route if hop.region and hop.region.space == "shared"]
        if not shared:
            first, lines = value.route[0], words.lines([hop.done for hop in value.route] + users)
            return f"It needs {words.element_at(wanted, first)}. Check the indices on {lines}."
        load = shared[-1]
        if slot := self._slot_of(wanted, load):
            lines = words.lines([slot.done, *(hop.done for hop in value.route), *users])
            return (
                f"{name} was in {words.place(slot)} at that time. Compare the indices on {lines}."
            )
        assert load.region
        lines = words.lines(hop.done for hop in value.route[: value.route.index(load)])
        tile = load.region.name
        return f"{name} was nowhere in {tile} at that time. Check how it is filled, on {lines}."

    def wrong_factor(self, value: Value, wanted: Element | None, user: Done | None = None) -> str:
        """How an element came, and where the one that was wanted was then."""
        words, first = self.words, value.route[0]
        assert isinstance(value.origin, Element)
        if user and all(
            hop.done.line == user.line and hop.done.thread == user.thread for hop in value.route
        ):
            needed = f", and needs {words.element_at(wanted, first)}" if wanted else ""
            return f"It reads {words.element_at(value.origin, first)}{needed}."
        lines = [words.route(value)]
        with contextlib.suppress(Lost):
            lines += [self._whereabouts(wanted, value, [user] if user else [])] if wanted else []
        return "\n".join(lines)

    def wrong_term(self, term: Term, missing: Sequence[tuple[Element, ...]]) -> str:
        words, elements = self.words, term.elements or ()
        if not elements:
            found = words.quote(
                f"A {term.scale:.6g} that comes from no input is added in", term.done
            )
            return f"{found}\nDoes the sum start at zero, and is any padding zero?"
        # The term that it stands for is the first of those that have most in common with it.
        alike = (m for m in missing if [e.array for e in m] == [e.array for e in elements])
        wanted = min(alike, key=lambda m: len(set(m) - set(elements)), default=())
        first = f"The first wrong term is {words.product(elements, term.scale)}"
        first += f", in place of {words.product(wanted, 1)}" if wanted else ""
        parts = [words.quote(f"{first}. It is added by {term.done.who}", term.done)]
        if not term.scale:
            parts.append("Zero times an infinity is not zero, but NaN.")
        for factor in term.factors:
            if not isinstance(stray := factor.origin, Element) or stray in wanted:
                continue
            rivals = (element for element in wanted if element.array == stray.array)
            parts.append(self.wrong_factor(factor, next(rivals, None), term.done))
            if len(factor.route) > 1 and wanted:  # one long route is enough to go on
                break
        if abs(term.scale) not in (0, 1):
            parts.append("If the kernel repeats a step, first check how many times it does.")
        return "\n".join(parts)

    def wrong_copy(self, term: Term, missing: Sequence[tuple[Element, ...]]) -> str:
        """The same, for an element of the output that should be a copy of one of an input."""
        if not term.factors:
            found = f"A {term.scale:.6g} that comes from no input gets into it"
            return self.words.quote(found, term.done)
        if len(term.factors) > 1:
            return self.wrong_term(term, missing)
        return self.wrong_factor(term.factors[0], missing[0][0] if missing else None, term.done)

    def _product_of(self, factors: Sequence[Element], thread: Done) -> Done | None:
        """The multiplication in which a thread works out a term, if it does."""
        stage, place = thread.thread
        products = (
            Done(event, place)
            for event in self.sources.log.events
            if event.stage is stage
            and event.instruction.role in (Role.MULTIPLY, Role.MULTIPLY_ADD)
            and event.has(place)
        )
        for done in itertools.islice(products, _MOST_PRODUCTS):
            with contextlib.suppress(Lost):
                if any(term.elements == tuple(factors) for term in self.algebra.product_at(done)):
                    return done
        return None

    def _unread(self, factors: Sequence[Element], readers: list[list[Done]], output: Hop) -> str:
        """Of a partial result that holds a term, and that nothing reads."""
        assert output.region and output.region.allocation
        threads = [{done.thread for done in found} for found in readers]
        blocks = [{(stage, row) for stage, (row, _) in found} for found in threads]

        def distance(store: Hop) -> tuple[int, int]:
            stage, (row, _) = thread = store.done.thread
            return sum((stage, row) not in b for b in blocks), sum(thread not in t for t in threads)

        stores = unread_stores(self.sources.log, output.region.allocation)
        algebra, words = Algebra(self.sources), self.words
        for store in sorted(itertools.islice(stores, _MOST_READERS), key=distance)[:_MOST_STORES]:
            with contextlib.suppress(Lost):
                assert store.region
                value = self.sources.held(store.region, store.offset, store.region.itemsize)
                if algebra.elements([value]).keys() >= set(factors):
                    sentence = (
                        f"{words.product(factors, 1)} is part of what {store.done.who} stores in "
                        f"{words.place(store)}"
                    )
                    return (
                        f"{words.quote(sentence, store.done)}\nBut no kernel reads that "
                        "afterwards. Check that the next launch is passed this array, and its "
                        "whole length."
                    )
        return ""

    def missing_term(self, factors: Sequence[Element], store: Hop) -> Iterator[str]:
        """How far a term got. Threads near those that made the sum are asked first."""
        writer = store.done
        words, met = self.words, self.algebra.threads | {writer.thread}
        blocks = {(stage, row) for stage, (row, _) in met}

        def distance(done: Done) -> tuple[bool, bool]:
            return (done.event.stage, done.place[0]) not in blocks, done.thread not in met

        readers = [
            list(itertools.islice(of_element(self.sources, e), _MOST_READERS)) for e in factors
        ]
        for element, found in zip(factors, readers, strict=True):
            if not found:
                yield f"No thread ever reads {words.element(element)}. {_CHECK_BOUNDS}"
                return
        if factors and (unread := self._unread(factors, readers, store)):
            yield unread
            return
        nearest = [min(found, key=distance) for found in readers]
        if len(factors) > 1:
            common = set.intersection(*({done.thread for done in found} for found in readers))
            both = [done for done in readers[0] if done.thread in common][:1]
            if done := next(
                filter(None, (self._product_of(factors, t) for t in (writer, *both))), None
            ):
                advice = (
                    "Is the sum set with = and not +=, or reset inside a loop?"
                    if done.thread == writer.thread
                    else "Is every thread's part of the sum added in?"
                )
                sentence = f"{words.product(factors, 1)} is worked out by {done.who}"
                yield f"{words.quote(sentence, done)}\nBut it never reaches the result. {advice}"
                return
        reads = [
            words.quote(f"{words.element(element)} is read by {done.who}", done)
            for element, done in zip(factors, nearest, strict=True)
        ]
        if reads:
            advice = "Check the loops, the guards, and how the parts are put together."
            lost = "their product" if reads[1:] else "it"
            yield "\n".join([*reads, f"But {lost} never reaches the result. {advice}"])

    def reweighed(self, terms: Sequence[Term], arithmetic: str) -> str:
        """Of one term that comes in several times, or with the wrong constant."""
        words, first, last = self.words, terms[0].done, terms[-1].done
        if len(terms) == 1 or not terms[0].elements:
            lines = arithmetic or words.line(last)
            return (
                "A constant or a sign is wrong, or else the index that picks a constant. "
                f"The arithmetic is on {lines}."
            )
        opening = f"{words.product(terms[0].elements, 1)} is added in {times(len(terms))}"
        if first == last:
            return f"{opening}, though worked out once. The arithmetic is on {arithmetic}."
        return "\n".join(
            [
                words.quote(f"{opening}: first by {first.who}", first),
                words.quote(f"and last by {last.who}", last),
            ]
        )
