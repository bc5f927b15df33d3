"""Some blocks of a launch as they run: their registers, their mask, and those who watch them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...runtime.memory import Array
from ...runtime.specs import WARP
from .events import Access, Finding, Mask, Rule, first
from .flow import BasicBlock
from .instruction import Instruction
from .memory import AddressRange, Memory, Region
from .values import UNWRITTEN, Registers, as_type

Step = Callable[["Batch"], None]  # one instruction, ready to run
Builder = Callable[[Instruction], Step]
BUILDERS: dict[str, Builder] = {}


def implements(*ops: str) -> Callable[[Builder], Builder]:
    """Mark a function as the one that makes steps of these opcodes.

    It raises KeyError or ValueError for modifiers or operands that it does not know.
    """

    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(ops, builder))
        return builder

    return register


class Watcher:
    """Told of each event of a launch. Subclasses override what they need."""

    def begin(self, batch: "Batch") -> None:
        """A batch of blocks is about to start."""

    def run(self, batch: "Batch", block: BasicBlock) -> None:
        """The threads of `batch.mask` are about to run a basic block."""

    def access(self, batch: "Batch", access: Access) -> None:
        """Memory has been read, or is about to be written."""

    def copy_starts(self, batch: "Batch", access: Access) -> None:
        """This write may happen at any time from now on. `access` is told when it surely has."""

    def fork(self, batch: "Batch", branch: Instruction, taken: Array, rest: Array) -> None:
        """Some threads take a branch, and the rest do not."""

    def fence(self, batch: "Batch", instruction: Instruction) -> None:
        """The running threads' accesses so far will be seen before their later ones."""

    def barrier(self, batch: "Batch", arrivals: list[tuple[Instruction, Mask]]) -> None:
        """Every thread has either ended or reached a barrier, and those that wait go on."""

    def warp_waits(
        self, batch: "Batch", meeting: BasicBlock, named: Array, parked: Mapping[BasicBlock, Mask]
    ) -> None:
        """The running threads go on from a warp operation without some that it names."""

    def warp_sync(self, batch: "Batch", members: Array | None) -> None:
        """The running threads have passed `__syncwarp`, with these masks or with the full one."""


@dataclass
class Run:
    """What the batches of one launch share."""

    memory: Memory
    threads: int  # in a block
    watchers: Sequence[Watcher] = ()
    findings: dict[tuple[Any, ...], Finding] = field(default_factory=dict)
    printed: list[tuple[int, str]] = field(default_factory=list)  # by block
    caveats: set[str] = field(default_factory=set)  # ways in which a GPU would behave otherwise
    time: int = 0  # counts accesses and barriers
    cycles: int = 0  # what the kernel's clocks show
    changes: int = 0  # counts the instructions that may have changed memory


class Offer(NamedTuple):
    """What lanes bring to one kind of warp operation, which they reach in different places."""

    values: Array
    mask: Array


class Batch:
    """Some blocks of a launch. Arrays have a row for each block and a column for each thread."""

    def __init__(self, run: Run, blocks: Array, registers: Registers) -> None:
        self.run, self.blocks, self.registers = run, blocks, registers
        self.shape = (len(blocks), -(-run.threads // WARP) * WARP)  # whole warps
        self.exists: Array = np.arange(self.shape[1])[None, :] < run.threads
        self.mask: Mask = None if self.exists.all() else self.exists
        self.kept: frozenset[str] = frozenset()  # registers that waiting threads still need
        self.offer: Offer | None = None  # for the warp operation that is about to run
        self.ranges: dict[str, AddressRange] = {}  # by register
        self.copies: list[tuple[Access, Array]] = []  # in flight, with each thread's group
        self.groups: Array = np.zeros((1, 1), np.int64)  # of copies that each thread has committed
        self.carried: Access | None = None  # the latest copy of bits that nothing has written
        self._culprits: dict[tuple[Any, ...], Array] = {}

    @property
    def active(self) -> Array:
        """The mask, spelt out for every thread."""
        return self.spread(self.mask)

    def spread(self, mask: Mask) -> Array:
        return np.broadcast_to(True if mask is None else mask, self.shape)

    def count(self, mask: Mask) -> int:
        """The number of threads in a mask."""
        everyone = self.shape[0] * self.shape[1]
        return everyone if mask is None else int(np.count_nonzero(mask)) * everyone // mask.size

    def warps(self, values: Array) -> Array:
        """Values with a row for each warp and a column for each lane."""
        return np.broadcast_to(values, self.shape).reshape(-1, WARP)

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

    def report(
        self, rule: Rule, line: int, who: Array, region: Region | None = None, **facts: Any
    ) -> None:
        """Note that the threads of the mask `who` broke a rule."""
        key, (row, thread) = (rule.kind, line, region), first(who)
        example = (int(self.blocks[row]), thread)
        finding = self.run.findings.get(key)
        if finding is None or (key not in self._culprits and example < finding.thread):
            counted = finding.threads if finding else 0
            time = finding.time if finding else facts.pop("time", self.tick())
            finding = Finding(rule, line, example, time, region, facts, counted)
            self.run.findings[key] = finding
        before = self._culprits.get(key, np.zeros(self.shape, bool))
        self._culprits[key] = before | who
        finding.threads += int(np.count_nonzero(who & ~before))
