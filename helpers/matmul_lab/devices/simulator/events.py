"""What the machine tells those who watch it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...runtime.launch import Array
from .flow import BasicBlock
from .memory import Region
from .ptx import Instruction

if TYPE_CHECKING:
    from .machine import Batch

Mask = Array | None  # which threads take part; None for all
Span = tuple[int, int]  # offsets between which all the bytes of an access lie
Thread = tuple[int, int]  # a block's number in the grid, and a thread's number in the block


class Access(NamedTuple):
    """One memory instruction, as many threads carry it out on one region."""

    instruction: Instruction
    kind: str  # "read", "write" or "atomic"
    region: Region
    offset: Array  # each thread's, in bytes
    width: int  # bytes
    mask: Mask
    span: Span
    time: int
    values: tuple[Array, ...] = ()  # read, or about to be written


@dataclass(eq=False)
class Finding:
    """A broken rule, with the first thread that was seen to break it."""

    kind: str
    form: str  # which way of breaking it; `checks.explain` has words for each
    line: int
    thread: Thread
    time: int
    region: Region | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    threads: int = 0  # how many broke it at this line


class Watcher:
    """Told of each event of a launch. Subclasses override what they need."""

    def begin(self, batch: "Batch") -> None:
        """A batch of blocks is about to start."""

    def run(self, batch: "Batch", block: BasicBlock) -> None:
        """The threads of `batch.mask` are about to run a basic block."""

    def access(self, batch: "Batch", access: Access) -> None:
        """Memory has been read, or is about to be written."""

    def fork(self, batch: "Batch", branch: Instruction, taken: Array, rest: Array) -> None:
        """Some threads take a branch, and the rest do not."""

    def barrier(self, batch: "Batch", arrivals: list[tuple[Instruction, Mask]]) -> None:
        """Every thread has either ended or reached a barrier, and those that wait go on."""

    def warp_waits(self, batch: "Batch", meeting: BasicBlock, named: Array) -> None:
        """The threads of `batch.mask` go on from a warp operation without some that it names."""

    def warp_sync(self, batch: "Batch", members: Array | None) -> None:
        """The running threads have passed `__syncwarp`, with these masks or with the full one."""


def both(mask: Mask, condition: Array) -> Array:
    return condition if mask is None else mask & condition


def spread(values: Array, shape: tuple[int, ...]) -> Array:
    """Values spelt out for every thread."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def pick(values: Array, mask: Mask, shape: tuple[int, ...]) -> Array:
    """The values of the threads in the mask, as a flat array in thread order."""
    values = spread(values, shape)
    return values.ravel() if mask is None else np.asarray(values[spread(mask, shape)])


def first(mask: Array) -> tuple[int, int]:
    """The row and the column of the first thread in a mask."""
    return divmod(int(mask.argmax()), int(mask.shape[1]))


def at(values: Array, place: tuple[int, int]) -> Any:
    """One thread's value."""
    return values[place[0] % values.shape[0], place[1] % values.shape[1]].item()
