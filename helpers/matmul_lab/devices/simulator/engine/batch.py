"""Some blocks of a launch as they run: their registers, their mask, and those who watch them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ....runtime.launch import InstructionBudget, Order
from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction
from ...ptx.values import UNWRITTEN, Registers, as_type
from .events import Access, Finding, Mask, Poll, Rule, at, both, first, own, spread
from .regions import WINDOW, Memory, Region

Step = Callable[["Batch"], None]  # one instruction, ready to run
Steps = Mapping[BasicBlock, Sequence[tuple[Step, tuple[str, ...]]]]  # with the registers that die
Whose = Region | Array | None  # a region, or each thread's address in one
T = TypeVar("T")


class Watcher:
    """Told of each event of a launch. Subclasses override what they need."""

    def begin(self, batch: "Batch") -> None:
        """A batch of blocks is about to start."""

    def end(self, batch: "Batch") -> None:
        """All its threads have ended. Other batches may have run while some of them waited."""

    def run(self, batch: "Batch", block: BasicBlock) -> None:
        """The threads of `batch.mask` are about to run a basic block."""

    def access(self, batch: "Batch", access: Access) -> None:
        """Memory has been read, or is about to be written."""

    def unit_access(self, batch: "Batch", access: Access) -> None:
        """The same for what is no request of a warp: an mbarrier, a bulk copy or a `wgmma`."""

    def copy_starts(self, batch: "Batch", access: Access) -> None:
        """This write may happen at any time from now on. `access` is told when it surely has."""

    def iterate(self, batch: "Batch", end: BasicBlock, steps: int) -> None:
        """The running threads have finished an iteration of a loop, after so many steps in all."""

    def fork(self, batch: "Batch", branch: Instruction, taken: Array, rest: Array) -> None:
        """Some threads take a branch, and the rest do not."""

    def fence(self, batch: "Batch", instruction: Instruction) -> None:
        """The running threads' accesses so far will be seen before their later ones."""

    def barrier(self, batch: "Batch", arrivals: list[tuple[Instruction, Mask]]) -> None:
        """In some blocks, every thread has ended or reached a barrier. Those that wait go on."""

    def arrive(self, batch: "Batch", phases: Array, finished: range = range(0)) -> None:
        """Each running thread arrives at a phase of a barrier, which has this number.

        So do the asynchronous accesses that it started at the times `finished`.
        """

    def depart(self, batch: "Batch", phases: Array, mask: Array) -> None:
        """These threads have seen these phases end."""

    def complete(self, batch: "Batch", finished: range, mask: Array) -> None:
        """These threads have waited for the asynchronous accesses they started at these times."""

    def warp_waits(
        self, batch: "Batch", meeting: BasicBlock, named: Array, parked: Mapping[BasicBlock, Mask]
    ) -> None:
        """The running threads go on from a warp operation without some that it names."""

    def warp_sync(self, batch: "Batch", members: Array | None) -> None:
        """The running threads have passed `__syncwarp`, with these masks or with the full one."""

    def fault(
        self, batch: "Batch", rule: Rule, line: int, who: Array, region: Region | None
    ) -> None:
        """The threads of the mask `who` have broken a rule."""


@dataclass
class Run:
    """What the batches of one launch share."""

    memory: Memory
    threads: int  # in a block
    blocks: Array  # all that are to run, in ascending order
    watchers: Sequence[Watcher] = ()
    order: Order = Order.LOCKSTEP
    budget: InstructionBudget | None = None
    findings: dict[tuple[Any, ...], Finding] = field(default_factory=dict)
    printed: list[tuple[int, str]] = field(default_factory=list)  # by block
    caveats: set[str] = field(default_factory=set)  # ways in which a GPU would behave otherwise
    in_step: bool = False  # whether its blocks go round each loop together, as a sample needs
    time: int = 0  # counts accesses and barriers
    cycles: int = 0  # what the kernel's clocks show
    changes: int = 0  # counts the instructions that may have changed memory


class Offer(NamedTuple):
    """What lanes bring to one kind of warp operation, which they reach in different places."""

    values: Array
    mask: Array


class Queue:
    """Asynchronous operations of one kind, which each thread commits and waits for in groups."""

    def __init__(self) -> None:
        self.committed: Array = np.zeros((1, 1), np.int64)  # each thread's groups
        self.awaited: Array = self.committed  # how many of them it has waited for
        self.pending: list[tuple[Mask, Array, Callable[[Batch, Array], None]]] = []

    def start(self, mask: Mask, finish: Callable[["Batch", Array], None]) -> None:
        """`finish` is called with the threads whose operation has been waited for."""
        self.pending.append((mask, self.committed, finish))

    def commit(self, mask: Mask) -> None:
        self.committed = self.committed + (1 if mask is None else mask)

    def wait(self, batch: "Batch", newest: Array | int) -> None:
        """Finish all but the newest groups. With -1, what is in no group yet is finished too."""
        limit, pending, self.pending = self.committed - newest, self.pending, []
        self.awaited = np.maximum(self.awaited, limit if batch.mask is None else limit * batch.mask)
        for mask, group, finish in pending:
            is_due = both(batch.mask, group < limit)
            if (flying := both(mask, ~is_due)).any():
                self.pending.append((flying, group, finish))
            if (landing := both(mask, is_due)).any():
                finish(batch, landing)


class Batch:
    """Some blocks of a launch. Arrays have a row for each block and a column for each thread."""

    def __init__(self, run: Run, blocks: Array, registers: Registers) -> None:
        self.run, self.blocks, self.registers = run, blocks, registers
        self.shape = (len(blocks), -(-run.threads // WARP) * WARP)  # whole warps
        self.exists: Array = np.arange(self.shape[1])[None, :] < run.threads
        self.mask: Mask = None if self.exists.all() else self.exists
        # Where its threads are at first, if they are not all at the kernel's start
        self.starts: dict[BasicBlock, Mask] | None = None
        self.at_barrier: dict[BasicBlock, Mask] = {}
        self.kept: frozenset[str] = frozenset()  # registers that waiting threads still need
        self.votes: tuple[Array, Array] | None = None  # for the warps that were held back
        self.offer: Offer | None = None  # for the warp operation that is about to run
        self.ranges: dict[str, Any] = {}  # where the addresses in each register lie
        self.queues = defaultdict[str, Queue](Queue)  # by the kind of operation
        self.polls: dict[Instruction, Poll] = {}  # the latest of each
        self.states: dict[Any, Any] = {}  # see `state`
        self.ended = self.spread(~self.exists)  # kept up only in a kernel whose threads may wait
        self.cluster: Array | None = None  # for each row, the rows of its cluster, by rank
        self.threads: Array = np.arange(self.shape[1])[None, :]  # whose work each column does
        self.is_async = False  # whether its threads go on while its accesses are made
        self._whole: Batch | None = None
        self.carried: Access | None = None  # the latest copy of bits that nothing has written
        self._culprits: dict[tuple[Any, ...], Array] = {}

    def lanes_for(self, threads: Array, mask: Array, is_async: bool = True) -> "Batch":
        """A view in which the columns are the lanes of a unit that works for these threads.

        A bulk copy is then a load and a store like any other, with a lane for each 16 bytes.
        """
        view = copy.copy(self)
        view._whole, view.threads, view.is_async = self.whole, threads, is_async
        view.shape, view.mask, view.ranges = (self.shape[0], mask.shape[1]), mask, {}
        return view

    @property
    def whole(self) -> "Batch":
        """The batch that this is a view of, or else itself."""
        return self._whole or self

    def state(self, kind: Callable[["Batch"], T]) -> T:
        """What an instruction or a watcher keeps of the batch. It is made when first asked for."""
        found: T | None = self.states.get(kind)
        if found is None:
            found = self.states[kind] = kind(self.whole)
        return found

    @property
    def active(self) -> Array:
        """The mask, spelt out for every thread."""
        return self.spread(self.mask)

    def spread(self, mask: Mask) -> Array:
        return np.broadcast_to(True if mask is None else mask, self.shape)

    def only(self, places: Any) -> Array:
        """A mask of the threads at this index."""
        mask = np.zeros(self.shape, bool)
        mask[places] = True
        return mask

    def count(self, mask: Mask) -> int:
        """The number of threads in a mask."""
        everyone = self.shape[0] * self.shape[1]
        return everyone if mask is None else int(np.count_nonzero(mask)) * everyone // mask.size

    def warps(self, values: Array) -> Array:
        """Values with a row for each warp and a column for each lane."""
        return np.broadcast_to(values, self.shape).reshape(-1, WARP)

    def is_in(self, space: str, address: Array) -> Array:
        """Which addresses belong to this kind of memory."""
        windows = [region.number for region in self.run.memory.in_space(space)]
        return np.isin(address >> WINDOW, windows)

    def take(self, values: Array, source: Array) -> Array:
        """Each lane's copy of the value of a lane of its warp. `source` has a row for each warp."""
        lanes = self.warps(values)
        taken = lanes[:, source[0]] if len(source) == 1 else np.take_along_axis(lanes, source, 1)
        return np.ascontiguousarray(taken).reshape(self.shape)

    def ballot(self, votes: Array) -> Array:
        """For each thread, a word with a bit for every lane of its warp that votes yes."""
        words = np.packbits(self.warps(votes), axis=1, bitorder="little").view(np.uint32)
        return words.repeat(WARP, axis=1).reshape(self.shape)

    def tally(self, votes: Array) -> tuple[Array, Array]:
        """For each block, how many of its running threads vote yes, and how many there are."""
        if self.votes:
            return self.votes
        yes = (votes & self.active).sum(axis=1, keepdims=True, dtype=np.uint32)
        return yes, self.active.sum(axis=1, keepdims=True)

    def each_lane(self, values: Array) -> Array:
        """A layer for each lane, in which every warp has that lane's value."""
        return self.warps(values).T[:, :, None]

    def tick(self) -> int:
        self.run.time += 1
        return self.run.time

    def write(self, name: str, value: Array) -> None:
        """Set a register for the running threads, leaving it as it is for any that wait."""
        if name in self.kept and self.mask is not None:
            old = self.registers.get(name)
            if old is None:
                old = as_type(UNWRITTEN, value.dtype)
            dtype = old.dtype if old.itemsize > value.itemsize else value.dtype
            value = np.where(self.mask, as_type(value, dtype), as_type(old, dtype))
        self.registers[name] = value

    def write_all(self, names: Sequence[str], values: Sequence[Array]) -> None:
        if self.mask is None:
            self.registers.update(zip(names, values, strict=True))
        else:
            for name, value in zip(names, values, strict=True):
                self.write(name, value)

    def require(
        self, rule: Rule, line: int | Array, is_broken: Array, region: Whose = None, **facts: Any
    ) -> None:
        """Report any running threads for which a rule is broken."""
        if is_broken.any():
            self.report(rule, line, both(self.mask, is_broken), region, **facts)

    def report(
        self, rule: Rule, line: int | Array, who: Array, region: Whose = None, **facts: Any
    ) -> None:
        """Note that the threads of the mask `who`, if it has any, broke a rule.

        The line and each fact may be an array, of which the first such thread's value is kept.
        """
        if not who.any():
            return
        place = first(who := self.spread(who))
        if isinstance(region, np.ndarray):
            region = self.run.memory.find(at(region, place))
        facts = {name: own(fact, place) for name, fact in facts.items()}
        number = own(line, place)
        if self._whole:
            theirs = self._whole.only((np.nonzero(who)[0], spread(self.threads, self.shape)[who]))
            return self._whole.report(rule, number, theirs, region, **facts)
        for watcher in self.run.watchers:
            watcher.fault(self, rule, number, who, region)
        key, example = (rule.kind, number, region), (int(self.blocks[place[0]]), place[1])
        finding = self.run.findings.get(key)
        if finding is None or (key not in self._culprits and example < finding.thread):
            counted = finding.threads if finding else 0
            time = finding.time if finding else facts.pop("time", self.tick())
            finding = Finding(rule, number, example, time, region, facts, counted)
            self.run.findings[key] = finding
        before = self._culprits.get(key, np.zeros(self.shape, bool))
        self._culprits[key] = before | who
        finding.threads += int(np.count_nonzero(who & ~before))
