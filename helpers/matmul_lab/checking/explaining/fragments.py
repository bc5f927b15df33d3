"""The usual mistakes in loading a fragment. One is named only if its cure gives the right terms."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...devices.ptx.opcodes import Role
from ...devices.simulator.analyses.provenance import lanes
from ...devices.simulator.analyses.provenance.log import Hop, Lost
from ...devices.simulator.analyses.provenance.sources import Element, Value
from ...devices.simulator.analyses.provenance.terms import Algebra, Term
from .expected import Terms
from .wording import Wording

_STRIDES = range(16, 1024 + 16, 16)  # bytes, that are tried besides the array's own

Change = Callable[[Hop], int]  # the offset that a load would read instead


class Cure(NamedTuple):
    words: str
    term: Term  # the first wrong one
    mended: tuple[Element, ...]  # the factors that it would have


def _load_of(factor: Value) -> Hop | None:
    return next((hop for hop in reversed(factor.route) if hop.cell), None)


def _transposed(load: Hop) -> int:
    assert load.cell
    return lanes.offset_in(load.done, load.cell[1], load.cell[0])


def _strided(stride: int, load: Hop) -> int:
    assert load.cell
    return lanes.offset_in(load.done, *load.cell, stride)


def _changes(load: Hop, itemsize: int) -> Iterator[tuple[Change, str]]:
    """Each with its words."""
    assert load.region
    mods, region = load.done.instruction.mods, load.region
    if load.done.instruction.role is Role.SQUARES_LOAD:
        mend = "Remove .trans from" if "trans" in mods else "Add .trans to"
        yield _transposed, f"Each 8 x 8 square is loaded transposed. {mend} the ldmatrix"
        return
    has, needs = ("row_major", "col_major") if "row" in mods else ("col_major", "row_major")
    yield _transposed, f"The fragment is loaded transposed. Use {needs}, not {has}, in the load"
    given = lanes.leading_dimension(load.done)
    own = [length * region.itemsize for length in region.shape[1:][-1:]]
    for stride in (*own, *_STRIDES):
        words = f"The leading dimension must be {stride // itemsize:,}, not {given:,}, in the load"
        yield partial(_strided, stride), words


def _mended(
    algebra: Algebra, uses: Sequence[tuple[Term, Value, Hop]], change: Change, wanted: Terms
) -> tuple[Term, tuple[Element, ...]] | None:
    """The first term that a change would mend, if it makes each of these right or zero."""
    sources, first = algebra.sources, None
    for term, factor, load in uses:
        assert load.region and isinstance(factor.origin, Element)
        size = sources.inputs[factor.origin.array].itemsize
        if not 0 <= (offset := change(load)) < load.region.size:
            return None
        value = sources.held(load.region, offset, size, load.done)
        if (element := algebra.element_in(value)) is None and not value.bits:
            continue  # padding
        others = [e for e in term.elements or () if e.array != factor.origin.array]
        if element is None or (factors := tuple(sorted([element, *others]))) not in wanted:
            return None
        if not first and term.elements not in wanted:
            first = term, factors
    return first


def cure(algebra: Algebra, terms: Sequence[Term], wanted: Terms, words: Wording) -> Cure | None:
    """The change to a fragment's load that would mend these terms, if there is one."""
    loads = defaultdict[tuple[int, int], list[tuple[Term, Value, Hop]]](list)
    for term in terms:
        for factor in term.factors:
            if (load := _load_of(factor)) and isinstance(factor.origin, Element):
                loads[load.done.line, factor.origin.array].append((term, factor, load))
    for (_, array), uses in loads.items():
        load = uses[0][2]
        for change, advice in _changes(load, algebra.sources.inputs[array].itemsize):
            with contextlib.suppress(Lost):
                if mended := _mended(algebra, uses, change, wanted):
                    sentence = f"{advice} that reads {words.name(array)}"
                    return Cure(words.quote(sentence, load.done), *mended)
    return None
