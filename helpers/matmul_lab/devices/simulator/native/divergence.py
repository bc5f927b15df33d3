"""Find where a warp's lanes may part, and which registers are alike in all of them.

A compiled warp keeps to the scheduler's rule: the earliest basic block at which lanes wait runs
next. Most branches send all lanes one way, and most counters are one number for the whole warp,
so most of that bookkeeping can be left out.
"""

from collections.abc import Collection, Mapping

from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Role

_COMMON_SPACES = {"global", "shared", "const", "param"}  # in which an address is one place for all


def keeps_uniform(instruction: Instruction) -> bool:
    """Whether its results are alike in every lane, if its operands are."""
    is_load = instruction.role is Role.LOAD and not _COMMON_SPACES.isdisjoint(instruction.mods)
    return is_load or instruction.is_pure


class Divergence:
    def __init__(
        self, code: Mapping[BasicBlock, list[Instruction]], varying: Collection[str]
    ) -> None:
        """`varying` has the registers that differ from lane to lane at the start."""
        self.varying = set(varying)  # the registers that may, between one basic block and the next
        self.forks: set[BasicBlock] = set()  # those whose branch may split a warp
        # For each, where other lanes may be waiting while it runs
        self.waiting: dict[BasicBlock, set[BasicBlock]] = {block: set() for block in code}
        before = -1
        while before != (before := self._size()):
            for block, body in code.items():
                self._follow(block, body)

    def _size(self) -> int:
        return len(self.varying) + len(self.forks) + sum(map(len, self.waiting.values()))

    def kept(self, block: BasicBlock) -> set[str]:
        """The registers that waiting lanes may still need."""
        return set[str]().union(*(other.live for other in self.waiting[block]))

    def candidates(self, block: BasicBlock, onward: list[BasicBlock]) -> list[BasicBlock]:
        """Where the warp may go on, earliest first, when some lanes have gone to these."""
        last = max((each.rank for each in onward), default=len(self.waiting))
        found = {each for each in self.waiting[block] if each.rank <= last}.union(onward)
        return sorted(found, key=lambda each: each.rank)

    def _follow(self, block: BasicBlock, body: list[Instruction]) -> None:
        varies: dict[str, bool] = {}

        def any_varies(names: list[str]) -> bool:
            return any(varies.get(name, name in self.varying) for name in names)

        for instruction in body:
            result = not keeps_uniform(instruction) or any_varies(instruction.reads)
            varies.update(dict.fromkeys(instruction.writes, result))
        kept = self.kept(block)
        for onward in block.next:
            self.varying.update(n for n in onward.live if n in varies and (varies[n] or n in kept))
        if block.ending.guard and any_varies([block.ending.guard.name]):
            self.forks.add(block)
        if block.ending.role is Role.BARRIER:  # no lane may be elsewhere, or the block fails
            return
        ways = [block.next] if block in self.forks else [[each] for each in block.next] or [[]]
        for onward_blocks in ways:
            others = self.waiting[block].union(onward_blocks)
            for first in self.candidates(block, onward_blocks):
                self.waiting[first].update(each for each in others if each.rank > first.rank)
