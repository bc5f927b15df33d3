"""Spare the simulator a timing loop's launches, without changing any result.

A launch that finds the same inputs as an earlier one is given that one's outputs. One that feeds
on its own output, as `y += a * x` does, is put off until something needs the result.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..runtime.memory import Array
from .heap import Block
from .jobs import Effects, Job, Use

_MOST_REMEMBERED = 8  # launches
_MOST_KEPT_BYTES = 64 << 20  # of one launch's outputs


@dataclass(frozen=True)
class _Memory:
    """A launch that was simulated. Blocks go by their numbers, since the next may have new ones."""

    form: tuple[object, ...]
    before: dict[int, bytes]  # the digest of each block that it used
    after: dict[int, bytes]
    outputs: dict[int, tuple[Array, Array | None]]  # the bytes and the shadow, if there was room
    uses: tuple[tuple[str, int, int, int], ...]
    printed: str

    def fits(self, blocks: list[Block]) -> bool:
        read = {number for kind, number, *_ in self.uses if kind != "write"}
        for number, before in self.before.items():
            now, after = blocks[number].digest(), self.after[number]
            can_be_redone = now == before and (now == after or number in self.outputs)
            if not can_be_redone and (now != after or number in read):
                return False
        return True

    def redo(self, blocks: list[Block]) -> Effects:
        for number, (data, unwritten) in self.outputs.items():
            if blocks[number].digest() != self.after[number]:
                blocks[number].buffer.write(data, unwritten)
                blocks[number].changed()
        uses = (Use(kind, blocks[number], first, last) for kind, number, first, last in self.uses)
        return Effects(tuple(uses), printed=self.printed)


class Replays:
    """Gives a launch the outputs of an earlier one that found the same inputs."""

    def __init__(self, simulate: Callable[[Job], Effects]) -> None:
        self._simulate = simulate
        self._remembered: list[_Memory] = []

    def _redone(self, job: Job) -> Effects | None:
        form, blocks = job.form, job.blocks
        found = (m for m in self._remembered if m.form == form and m.fits(blocks))
        return memory.redo(blocks) if (memory := next(found, None)) else None

    def _simulated(self, job: Job) -> Effects:
        numbers = {block: number for number, block in enumerate(job.blocks)}
        before = {block: block.digest() for block in numbers}
        effects = self._simulate(job)
        if all(use.block in numbers for use in effects.uses):
            used, written = {use.block for use in effects.uses}, effects.written
            kept = written if sum(block.size for block in written) <= _MOST_KEPT_BYTES else ()
            memory = _Memory(
                job.form,
                {numbers[block]: before[block] for block in used},
                {numbers[block]: block.digest() for block in used},
                {numbers[b]: (b.buffer.read(), b.unwritten(0, b.size)) for b in kept},
                tuple((use.kind, numbers[use.block], use.first, use.last) for use in effects.uses),
                effects.printed,
            )
            self._remembered = [memory, *self._remembered][:_MOST_REMEMBERED]
        return effects

    def now(self, job: Job) -> Effects:
        return self._redone(job) or self._simulated(job)


class Repeats(Replays):
    """Also puts launches off, which is safe only if it is told of every use of their arrays."""

    def __init__(self, simulate: Callable[[Job], Effects]) -> None:
        super().__init__(simulate)
        self._last: tuple[Job, Effects] | None = None  # if a repeat of it could be put off
        self._owed = 0  # repeats of that one

    def run(self, job: Job) -> Effects:
        last = self._last
        if last and (job.form, job.blocks) == (last[0].form, last[0].blocks):
            if not self._owed and (effects := self._redone(job)):
                return effects
            self._owed += 1
            return replace(last[1], findings=())
        self.catch_up()
        effects = self.now(job)
        blocks = job.blocks  # the host may look at mapped memory at any time
        is_hidden = all(use.block in blocks and use.block.mirror is None for use in effects.uses)
        self._last = (job, effects) if is_hidden and not effects.printed else None
        return effects

    def catch_up(self) -> None:
        """Do the launches that were put off."""
        while self._last and self._owed:
            self._owed -= 1
            self.now(self._last[0])

    def before_using(self, block: Block, is_discarded: bool = False) -> None:
        """A block is about to be used, or else to be freed or wholly overwritten."""
        if self._last and block in self._last[0].blocks:
            if is_discarded and self._last[1].written == {block}:
                self._owed = 0
            self.catch_up()
            self._last = None

    def before_freeing(self, block: Block) -> None:
        """An input that is freed lives on for the launches that still owe their results."""
        if self._last and block in self._last[1].written:
            job, effects = self._last
            uses = tuple(use for use in effects.uses if use.block is not block)
            self._last = job, replace(effects, uses=uses)
            self._owed = self._owed if self._last[1].written else 0
