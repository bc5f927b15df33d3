"""What happens in a launch: accesses to memory, and broken rules."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from .regions import Region

Mask = Array | None  # which threads take part; None for all
Span = tuple[int, int]  # offsets between which all the bytes of an access lie
Place = tuple[int, int]  # a thread's row and column in its batch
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
    values: tuple[Array, ...] = ()  # about to be written

    def with_values(self, values: Iterable[Array]) -> "Access":
        return Access(*self[:-1], tuple(values))


class Kind(enum.Enum):
    """The kinds of fault that a learner sees."""

    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    RACE = "race"
    UNINITIALIZED = "uninitialized-read"
    DIVERGENCE = "barrier-divergence"
    ENDLESS = "endless-loop"
    DEADLOCK = "deadlock"
    ASSERT = "failed-assert"
    DIVISION = "division-by-zero"


class Rule(enum.Enum):
    """The rules that a kernel can break, each with its kind of fault. `explain` has the words."""

    INSIDE_ARRAY = Kind.OUT_OF_BOUNDS, "an address lies inside its array"
    INSIDE_AXIS = Kind.OUT_OF_BOUNDS, "an index lies inside its axis"
    KNOWN_ADDRESS = Kind.OUT_OF_BOUNDS, "an address belongs to some array"
    IN_SHARED = Kind.OUT_OF_BOUNDS, "an instruction for shared memory is given an address there"
    IN_CLUSTER = Kind.OUT_OF_BOUNDS, "a block's rank lies inside its cluster"
    TENSOR_MAP = Kind.OUT_OF_BOUNDS, "a tensor copy is given a tensor map"
    BULK_ALIGNED = Kind.MISALIGNED, "a bulk copy's size, corner and box are aligned"
    FRAGMENT_SPACE = Kind.OUT_OF_BOUNDS, "WMMA uses shared or global memory"
    ALIGNED = Kind.MISALIGNED, "an address is a multiple of its access's width"
    FRAGMENT_POINTER = Kind.MISALIGNED, "a fragment starts on 32 bytes"
    FRAGMENT_STRIDE = Kind.MISALIGNED, "a fragment's rows start on 16 bytes"
    ORDERED = Kind.RACE, "two threads' accesses to one place are in order"
    COPY_AWAITED = Kind.RACE, "an asynchronous copy is waited for before its target is used"
    ASYNC_ORDERED = Kind.RACE, "nothing else uses what a bulk copy or a `wgmma` may be using"
    PROXY_FENCED = Kind.RACE, "a proxy fence lies between a store and an asynchronous read"
    SUMS_AWAITED = Kind.RACE, "a `wgmma` is waited for before its sums are used"
    OPERANDS_FENCED = Kind.RACE, "a `wgmma.fence` lies between writing registers and their product"
    BLOCK_STARTED = Kind.RACE, "a block has started before its neighbours use its shared memory"
    BLOCK_OUTLASTS = Kind.RACE, "a block outlasts every use of its shared memory"
    MEMORY_WRITTEN = Kind.UNINITIALIZED, "memory is written before it is read"
    VARIABLE_SET = Kind.UNINITIALIZED, "a variable is set before it is used"
    LANE_PRESENT = Kind.UNINITIALIZED, "what a shuffle took from an absent lane is discarded"
    WHOLE_BLOCK = Kind.DIVERGENCE, "every thread of a block reaches a barrier"
    NAMED_LANES = Kind.DIVERGENCE, "every lane of a mask reaches its warp operation"
    OWN_LANE = Kind.DIVERGENCE, "a mask names the lane that passes it"
    WHOLE_WARP = Kind.DIVERGENCE, "every lane reaches a matrix instruction"
    SAME_FRAGMENT = Kind.DIVERGENCE, "the lanes agree on where a fragment is"
    LOOP_ENDS = Kind.ENDLESS, "a loop ends"
    WAIT_ENDS = Kind.DEADLOCK, "what a thread waits for can happen"
    ARRIVALS = Kind.DEADLOCK, "no more threads arrive at an mbarrier than it expects"
    ASSERTION = Kind.ASSERT, "an assertion holds"
    DIVISOR = Kind.DIVISION, "an integer is not divided by zero"

    @property
    def kind(self) -> Kind:
        return self.value[0]


OF_REGISTERS = (Rule.SUMS_AWAITED, Rule.OPERANDS_FENCED)  # which only the optimised build shows


@dataclass(eq=False)
class Finding:
    """A broken rule, with the first thread that was seen to break it."""

    rule: Rule
    line: int
    thread: Thread
    time: int
    region: Region | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    threads: int = 0  # how many broke it at this line
    has_all_threads: bool = True  # or whether some blocks that may have were not watched

    @property
    def kind(self) -> Kind:
        return self.rule.kind

    @property
    def is_allowed(self) -> bool:
        allocation = self.region.allocation if self.region else None
        return self.rule is Rule.ORDERED and allocation is not None and allocation.may_race


class Poll(NamedTuple):
    """One look at something that a loop may be waiting for."""

    mask: Mask
    seen: bytes  # where the threads looked, and what they found
    describe: Callable[[Place], dict[str, Any]]  # the facts that a diagnosis needs of one thread
    is_private: bool = False  # whether it is local memory, which no other thread can change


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


def own(fact: Any, place: Place) -> Any:
    """One thread's value of an array, or of each in a list. Anything else is alike for all."""
    if isinstance(fact, list):
        return [own(each, place) for each in fact]
    return at(fact, place) if isinstance(fact, np.ndarray) else fact
