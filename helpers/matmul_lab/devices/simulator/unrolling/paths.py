"""Follow a kernel's branches without running it, and unroll the loops of a fixed length.

Basic blocks are visited in the scheduler's own order. A branch on a constant is simply taken; any
other splits the path in two. Where paths meet with different values in a register, each copies
its value into one new register. One that knows which way the next branch goes stays apart.
"""

from collections.abc import Iterable
from dataclasses import replace

from ...ptx.flow import BasicBlock
from ...ptx.instruction import Immediate, Instruction
from ...ptx.opcodes import Role
from .folding import Folder
from .known import Path, Value

_MOST_ITERATIONS = 256  # of a loop that is unrolled
_LONGEST_LOOP = 100_000  # old instructions that one unrolled loop may stand for
_MOST_EFFORT = 600_000  # old instructions visited in all

Waiting = dict[BasicBlock, list[Path]]


class TooTangled(Exception):
    """The kernel is too long to unroll, or jumps into the middle of a loop."""


def _knows_way(path: Path, block: BasicBlock) -> bool:
    """Whether it only branches, on what this path knows, as at the end of `a && b`."""
    if not block.ending.guard or any(i.mods != ("pred",) or not i.is_pure for i in block.body):
        return False
    read = block.live.intersection(name for i in block.instructions for name in i.reads)
    return all(name in path.values and not path.values[name].base for name in read)


class Walker:
    def __init__(self, blocks: list[BasicBlock], folder: Folder) -> None:
        self._blocks, self._folder = blocks, folder
        self._ends = {block.next[0]: block for block in blocks if block.loop}  # by the loop's head
        self._paths: list[Path] = []
        self._decided: set[BasicBlock] = set()  # those whose branch was on a constant
        # For each loop that stays a loop: the registers that change.
        self._changing: dict[BasicBlock, set[str]] = {}
        self._effort = 0

    def walk(self) -> list[Instruction]:
        """The new code."""
        waiting = {self._blocks[0]: [self._start({}, frozenset())]}
        self._visit(0, len(self._blocks), waiting)
        if waiting:
            raise TooTangled
        onward: dict[str, str] = {}  # where each path leads that only jumps to a later one
        places = {path.label: place for place, path in enumerate(self._paths)}
        for path in reversed(self._paths):
            if (
                len(path.code) == 1
                and places.get(to := path.code[0].target, 0) > places[path.label]
            ):
                onward[path.label] = onward.get(to, to)
        return [
            replace(i, target=onward[i.target]) if i.role is Role.JUMP and i.target in onward else i
            for path in self._paths
            for i in (Instruction("label", target=path.label), *path.code)
        ]

    def _start(self, values: dict[str, Value], passed: frozenset[str]) -> Path:
        label = self._folder.fresh().name
        self._paths.append(Path(label, values, passed | {label}))
        return self._paths[-1]

    def _fork(self, path: Path, block: BasicBlock) -> Path:
        """A new path to this basic block, which knows what the old one knows."""
        values = path.values.copy()
        for name in values.keys() - block.live - self._folder.cells.keys():
            del values[name]
        return self._start(values, path.passed)

    def _visit(self, start: int, stop: int, waiting: Waiting) -> None:
        """Take the waiting paths through the basic blocks of these ranks."""
        while ready := [block.rank for block in waiting if start <= block.rank < stop]:
            block = self._blocks[min(ready)]
            arrivals, start = waiting.pop(block), block.rank + 1
            if block not in self._ends:
                sure = [path for path in arrivals if len(arrivals) > 1 and _knows_way(path, block)]
                if others := [path for path in arrivals if path not in sure]:
                    self._run(block, self._join(block, others), waiting)
                for path in sure:
                    self._run(block, path, waiting, decides=False)
                continue
            path, start = self._join(block, arrivals), self._ends[block].rank + 1
            exits = None if block in self._changing else self._unroll(block, path)
            for onward, paths in (self._keep_loop(block, path) if exits is None else exits).items():
                waiting.setdefault(onward, []).extend(paths)

    def _run(self, block: BasicBlock, path: Path, waiting: Waiting, decides: bool = True) -> None:
        self._effort += len(block.body) + 1
        if self._effort > _MOST_EFFORT:
            raise TooTangled
        folder, ending = self._folder, block.ending
        for instruction in block.body:
            folder.fold(path, instruction)
        onward = [(following, path) for following in block.next]
        if ending.role is not Role.JUMP:
            args = tuple(folder.operand(path, arg) for arg in ending.args)
            path.code.append(replace(ending, args=args) if args else ending)
        elif not block.next:
            path.code.append(Instruction("ret"))
        elif ending.guard and isinstance(guard := folder.operand(path, ending.guard), Immediate):
            self._decided.update([block] * decides)
            del onward[bool(guard.value)]
        elif ending.guard:
            assert not isinstance(guard, Immediate)
            onward = [(following, self._fork(path, following)) for following in block.next]
            path.code.append(replace(ending, guard=guard, target=onward[0][1].label))
            path.jump(onward[1][1])
        for following, way in onward:
            waiting.setdefault(following, []).append(way)

    def _differences(self, block: BasicBlock, paths: list[Path]) -> set[str]:
        """The registers on which the paths disagree."""
        ours = paths[0].values.items()
        names = {name for path in paths[1:] for name, _ in path.values.items() ^ ours}
        return {name for name in names if name in block.live or name in self._folder.cells}

    def _gather(self, block: BasicBlock, paths: list[Path], names: set[str]) -> Path:
        """A path for these to lead into, with a new register for each of the names."""
        joined = self._fork(paths[0], block)
        joined.passed = frozenset.intersection(*(path.passed for path in paths)) | {joined.label}
        for name in sorted(names):
            joined.values[name] = Value(self._folder.fresh(self._folder.bits_of(name)))
        return joined

    def _lead(self, path: Path, joined: Path, names: Iterable[str]) -> None:
        """End a path by copying its values into the registers of the one that it leads into."""
        folder, moves = self._folder, []
        targets = {base: name for name in sorted(names) if (base := joined.values[name].base)}
        for target, name in targets.items():
            if (source := folder.spell(path, folder.value(path, name))) == target:
                continue
            if source in targets:  # it may be overwritten before its turn comes
                spare = folder.fresh(target.type)
                path.code.append(Instruction("mov", (target.type,), (spare,), (source,)))
                source = spare
            moves.append(Instruction("mov", (target.type,), (target,), (source,)))
        path.code += moves
        path.jump(joined)

    def _join(self, block: BasicBlock, paths: list[Path]) -> Path:
        if len(paths) == 1:
            return paths[0]
        names = self._differences(block, paths)
        joined = self._gather(block, paths, names)
        for path in paths:
            self._lead(path, joined, names)
        return joined

    def _iteration(self, head: BasicBlock, path: Path, exits: Waiting) -> Path | None:
        """Go once round a loop. Returns the path that comes back to its head, if any does."""
        end = self._ends[head]
        self._run(head, path, exits)
        self._visit(head.rank + 1, end.rank, exits)
        return self._join(end, exits.pop(end)) if end in exits else None

    def _unroll(self, head: BasicBlock, entry: Path) -> Waiting | None:
        """The paths out of a loop with its iterations written one after another, if they can be."""
        end, mark, effort = self._ends[head], len(self._paths), self._effort
        tests = {b for b in end.loop if any(not head.rank <= n.rank <= end.rank for n in b.next)}
        exits: Waiting = {}
        first = path = self._fork(entry, head)
        for _ in range(_MOST_ITERATIONS + 1):
            self._decided -= tests
            if (back := self._iteration(head, path, exits)) is None:
                entry.jump(first)
                return exits
            path = back
            if self._decided.isdisjoint(tests) or self._effort - effort > _LONGEST_LOOP:
                break
        self._changing[head] = self._differences(head, [entry, path])
        del self._paths[mark:]
        return None

    def _keep_loop(self, head: BasicBlock, entry: Path) -> Waiting:
        """The paths out of a loop that stays one. We try until all that changes in it is known."""
        changing, mark = self._changing[head], len(self._paths)
        while True:
            exits: Waiting = {}
            top = self._gather(head, [entry], changing)
            top.jump(body := self._fork(top, head))
            back = self._iteration(head, body, exits)
            found = self._differences(head, [top, back]) if back else set()
            if found <= changing:
                break
            changing |= found
            del self._paths[mark:]
        for path in filter(None, (entry, back)):
            self._lead(path, top, changing)
        return exits
