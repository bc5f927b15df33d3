"""Cut a kernel into basic blocks, and put them in the order in which diverged threads run.

A basic block is a run of instructions that threads enter only at the top and leave only at the
bottom. The scheduler always runs the earliest basic block that has threads waiting at it. In the
order made here each comes after all that lead to it, and a loop's come together, so threads
that took different paths meet again as soon as they can, as the lanes of a real warp do.
"""

import functools
from collections import Counter
from dataclasses import dataclass, field

from .instruction import Instruction
from .opcodes import Effect, Role


@dataclass(eq=False)
class BasicBlock:
    body: list[Instruction] = field(default_factory=list)
    ending: Instruction = field(default_factory=lambda: Instruction("bra"))
    next: list["BasicBlock"] = field(default_factory=list)  # a branch's target comes first
    rank: int = 0
    live: frozenset[str] = frozenset()  # the registers that threads arriving here may yet read
    loop: list["BasicBlock"] = field(default_factory=list)  # for the end of a loop: all its parts

    @property
    def instructions(self) -> list[Instruction]:
        return [*self.body, self.ending]

    @functools.cached_property
    def products(self) -> int:
        """The results of its warp-wide matrix products."""
        return sum(len(i.results) for i in self.body if i.role is Role.PRODUCT)

    @functools.cached_property
    def work(self) -> int:
        """Its instructions, with each counted by how long the simulator takes over it."""
        return sum(1 + i.opcode.weight * len(i.results) for i in self.instructions)


def _cut(code: list[Instruction]) -> BasicBlock:
    """Link up the basic blocks, and return the first."""
    targets = {instruction.target for instruction in code if instruction.role is Role.JUMP}
    labelled = {label: BasicBlock() for label in targets}
    first = current = BasicBlock()
    for instruction in code:
        if instruction.role is Role.LABEL:
            if instruction.target in labelled:
                current.next = [labelled[instruction.target]]
                current = current.next[0]
        elif instruction.opcode.effect is Effect.CONTROL:
            following = BasicBlock()
            current.ending = instruction
            current.next = [labelled[instruction.target]] if instruction.role is Role.JUMP else []
            if instruction.guard or instruction.role in (Role.BARRIER, Role.RENDEZVOUS):
                current.next.append(following)
            current = following
        else:
            current.body.append(instruction)
    return first


def _depth_first(first: BasicBlock) -> list[BasicBlock]:
    """The reachable basic blocks, each before those that it leads to, loops apart."""
    finished, seen, stack = [], {first}, [(first, iter(first.next))]
    while stack:
        onward = next((block for block in stack[-1][1] if block not in seen), None)
        if onward is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(onward)
            stack.append((onward, iter(onward.next)))
    return finished[::-1]


def _join_chains(blocks: list[BasicBlock]) -> None:
    """Merge a basic block with its only follower, if nothing else leads there."""
    entries = Counter(onward for block in blocks for onward in block.next)
    for block in reversed(blocks):
        if block.ending.role is Role.JUMP and len(block.next) == 1:
            onward = block.next[0]
            if entries[onward] == 1 and onward is not block:
                block.body += onward.body
                block.ending, block.next = onward.ending, onward.next


def _order(blocks: list[BasicBlock]) -> list[BasicBlock]:
    """Give each loop one last basic block, where its threads gather before the next iteration."""
    place = {block: i for i, block in enumerate(blocks)}
    sources: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
    for block in blocks:
        for onward in block.next:
            sources[onward].append(block)
    heads: dict[BasicBlock, list[int]] = {block: [] for block in blocks}  # of the loops around it
    keys = {}
    for head in blocks:
        jumps_back = [block for block in sources[head] if place[block] >= place[head]]
        if not jumps_back:
            continue
        inside, pending = {head}, list(jumps_back)
        while pending:
            if (block := pending.pop()) not in inside and place[block] > place[head]:
                inside.add(block)
                pending += sources[block]
        for block in inside:
            heads[block].append(place[head])
        end = BasicBlock(next=[head], loop=sorted(inside, key=place.__getitem__))
        keys[end] = [*heads[head], len(blocks)]
        for block in jumps_back:
            block.next = [end if onward is head else onward for onward in block.next]
    keys |= {block: [*heads[block], place[block]] for block in blocks}
    return sorted(keys, key=keys.__getitem__)


def live_after(block: BasicBlock) -> frozenset[str]:
    return frozenset().union(*(onward.live for onward in block.next))


def _find_live_registers(blocks: list[BasicBlock]) -> None:
    effects = {}
    for block in blocks:
        read: set[str] = set()
        written: set[str] = set()
        for instruction in block.instructions:
            read.update(name for name in instruction.reads if name not in written)
            written.update(instruction.writes)
        effects[block] = read, written
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            read, written = effects[block]
            live = (live_after(block) - written) | read
            changed |= live != block.live
            block.live = live


def arrange(code: list[Instruction]) -> list[BasicBlock]:
    """The kernel's basic blocks, in running order."""
    first = _cut(code)
    _join_chains(_depth_first(first))
    blocks = _order(_depth_first(first))
    for rank, block in enumerate(blocks):
        block.rank = rank
    _find_live_registers(blocks)
    return blocks
