"""What a race is: two threads touch one place, one of them writes, and nothing puts them in order.

`races` applies this rule to arrays of accesses, and `native.stamps` traces it into machine code.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from ....ptx.instruction import Instruction
from ...engine.regions import Region
from .happens_before import ATOMIC_ORDERS
from .swaps import FINAL

CLASHES = {  # for each kind of access, the kinds that it can race with
    "read": ("write", "atomic"),
    "write": ("read", "write", "atomic"),
    "atomic": ("read", "write"),
}


class Relation(NamedTuple):
    """How an earlier access stands to a later one. Each field is an array, or a traced value."""

    same_thread: Any
    same_warp: Any
    same_block: Any
    before_warp_sync: Any  # whether both lanes have passed a `__syncwarp` since
    before_barrier: Any  # whether the later one's block has passed a `__syncthreads` since
    is_async: Any  # whether the earlier one's thread went on while it was made

    @property
    def is_ordered(self) -> Any:
        """As far as barriers tell. Any other pair is left to the vector clocks."""
        has_met = self.same_warp & self.before_warp_sync | self.same_block & self.before_barrier
        return ~self.is_async & (self.same_thread | has_met)


def is_harmless(stores_same: Any, is_async: Any, is_shared: Any) -> Any:
    """Of two writes: to store what is there does no harm, unless one is a copy to shared memory."""
    return stores_same & ~(is_async & is_shared)


def kind_of(instruction: Instruction, action: str) -> str:
    """The loads and stores of `cuda::atomic` are atomics too."""
    return action if ATOMIC_ORDERS.isdisjoint(instruction.mods) else "atomic"


def may_meet_reads(instruction: Instruction) -> bool:
    """A compare-and-swap loop starts from a plain read, and corrects for it."""
    return "cas" in instruction.mods


def is_final(instruction: Instruction) -> bool:
    """Whether it is a read that no compare-and-swap can follow, so that it may not meet one."""
    return FINAL in instruction.mods


def is_narrow(instruction: Instruction) -> bool:
    """Whether it is atomic only within its block, and so can race with other blocks' atomics."""
    return "cta" in instruction.mods


def is_watched(region: Region, written: Collection[int]) -> bool:
    """Shared memory is, and the global arrays that the launch writes, which have these windows."""
    is_own = region.space == "global" and not region.allocation
    return region.space == "shared" or region.number in written or is_own
