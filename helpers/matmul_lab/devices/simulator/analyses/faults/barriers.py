"""Find barriers that only part of a block reaches, and their like within a warp."""

from collections import deque
from collections.abc import Mapping

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction
from ...engine.batch import Batch, Watcher
from ...engine.events import Mask, Place, Rule, at, first


def _forks(batch: Batch) -> deque[tuple[int, Array, Array]]:
    """The latest branches that split its threads: each one's line, and who went either way."""
    return deque(maxlen=256)


def _parting(batch: Batch, one: Place, other: Place) -> int:
    """The line of the latest branch that sent two threads different ways."""
    for line, taken, rest in reversed(batch.state(_forks)):
        if (at(taken, one) and at(rest, other)) or (at(rest, one) and at(taken, other)):
            return line
    return 0


class Barriers(Watcher):
    """Reports only the first such barrier, because all that follows it is a consequence."""

    _found: Instruction | None = None

    def fork(self, batch: Batch, branch: Instruction, taken: Array, rest: Array) -> None:
        batch.state(_forks).append((branch.line, taken, rest))

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        for barrier, mask in arrivals:
            if mask is None or self._found not in (None, barrier):
                continue
            here = batch.spread(mask)
            absent = here.any(axis=1, keepdims=True) & batch.exists & ~here
            if absent.any():
                self._found, place = barrier, first(absent)
                elsewhere = [b.line for b, other in arrivals if at(batch.spread(other), place)]
                batch.report(
                    Rule.WHOLE_BLOCK,
                    barrier.line,
                    absent,
                    arrived=int(here[place[0]].sum()),
                    other_line=max(elsewhere, default=0),
                    has_ended=not elsewhere,
                    parting=_parting(batch, place, (place[0], int(here[place[0]].argmax()))),
                )
        batch.state(_forks).clear()

    def warp_waits(
        self, batch: Batch, meeting: BasicBlock, named: Array, parked: Mapping[BasicBlock, Mask]
    ) -> None:
        for block, mask in parked.items():
            if block.rank < meeting.rank:
                continue  # these lanes skipped that barrier, which is the mistake to report
            stuck = named & batch.spread(mask)
            if self._found in (None, meeting.ending) and stuck.any():
                self._found, (row, thread) = meeting.ending, first(stuck)
                start = thread - thread % WARP
                waiter = start + int(batch.active[row, start : start + WARP].argmax())
                parting = _parting(batch, (row, thread), (row, waiter))
                facts = {"other_line": block.ending.line, "parting": parting}
                batch.report(Rule.NAMED_LANES, meeting.ending.line, stuck, None, **facts)
