"""A kernel that is ready to run, and what can be told of it from its code."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from ....compiler.program import Variable
from ....errors import Index3
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction, backward_slice
from ...ptx.opcodes import Effect, Opcode, Role
from ...ptx.parser import Symbol
from ..isa import atomic_updates
from ..isa.atomics import is_memory_fence
from .batch import Steps
from .loops import Loop, may_poll

FIRST_REGISTERS = "%first_registers"  # how many a thread has before any `setmaxnreg`
BUILT_INS = {f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"}
BUILT_INS |= {"%laneid", "%warpid", "%dynamic_smem_size", "WARP_SZ"}
BUILT_INS |= {f"%lanemask_{name}" for name in ("eq", "lt", "le", "gt", "ge")}
_OF_CLUSTERS = {"%cluster_ctarank", "%cluster_nctarank", "%is_explicit_cluster"} | {
    f"%{name}.{axis}"
    for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid")
    for axis in "xyz"
}
GRID_BARRIER = ("%envreg1", "%envreg2")  # the high and the low half of its counter's address
BUILT_INS |= {*_OF_CLUSTERS, *GRID_BARRIER, FIRST_REGISTERS}
# Where a GPU keeps shared memory for cooperative groups. Only a checking build asks without need.
RESERVED_SHARED = "%reserved_smem_offset_1"
RELEASING = {"release", "acq_rel"}  # the orders that put a fence before an access
FRAME = "__local_depot"  # how the symbol of a function's local variables starts


@dataclass(frozen=True, eq=False)
class Executable:
    """A kernel, ready to run."""

    blocks: list[BasicBlock]
    steps: Steps
    parameters: list[str]  # the register that holds each, or a struct's address
    symbols: list[Symbol]  # those that it uses
    variables: dict[str, Variable]  # by symbol
    all_symbols: dict[str, Symbol]  # of its module
    most_threads: int
    cluster: Index3
    is_checking: bool
    source_names: dict[str, str]  # by register

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    @functools.cached_property
    def size(self) -> int:
        return sum(1 for _ in self.instructions)

    @functools.cached_property
    def opcodes(self) -> set[Opcode]:
        return {instruction.opcode for instruction in self.instructions}

    @functools.cached_property
    def roles(self) -> set[Role]:
        return {opcode.role for opcode in self.opcodes}

    @functools.cached_property
    def has_fence(self) -> bool:
        return any(
            RELEASING.intersection(i.mods) if i.opcode.access else is_memory_fence(i)
            for i in self.instructions
        )

    @functools.cached_property
    def has_async(self) -> bool:
        return any(opcode.is_async for opcode in self.opcodes)

    @functools.cached_property
    def has_clusters(self) -> bool:
        uses = self.has_async or any(opcode.needs_cluster for opcode in self.opcodes)
        return uses or math.prod(self.cluster) > 1 or bool(_OF_CLUSTERS & self.blocks[0].live)

    @property
    def is_cooperative(self) -> bool:
        """Whether it has a grid-wide barrier."""
        return GRID_BARRIER[0] in self.blocks[0].live

    @functools.cached_property
    def has_ticket(self) -> bool:
        """Whether it uses what an atomic returns, as one must to learn of another thread."""
        read = {name for instruction in self.instructions for name in instruction.reads}
        return any(read.intersection(atomic.writes) for atomic in self.atomics)

    @functools.cached_property
    def atomics(self) -> list[Instruction]:
        return [i for i in self.instructions if i.opcode.access == "atomic"]

    @functools.cached_property
    def may_depend_on_order(self) -> bool:
        """Whether it has atomics whose order matters. Any other dependence on order is a race."""
        kinds = {atomic_updates.update(instruction).operation for instruction in self.atomics}
        mixes = len(kinds) > 1 or "exch" in kinds or "cas" in kinds
        return self.has_ticket or mixes or self.has_atomic_loads

    @functools.cached_property
    def has_atomic_loads(self) -> bool:
        """Or atomic stores."""
        plain = (i for i in self.instructions if i.opcode.access in ("read", "write"))
        return any({"relaxed", "acquire"}.intersection(i.mods) for i in plain)

    @functools.cached_property
    def is_oblivious(self) -> bool:
        """Whether nothing that it loads has a say in what it does."""
        if self.has_async:  # a tensor map, which may lie in an array, decides addresses
            return False
        code = list(self.instructions)
        steering = (name for i in code for name in i.reads_besides(i.opcode.data))
        sources = backward_slice(code, steering)
        return not any(i.opcode.effect in (Effect.LOAD, Effect.UPDATE) for i in sources)

    @functools.cached_property
    def loops(self) -> list[Loop]:
        return [Loop(block) for block in self.blocks if block.loop]

    @functools.cached_property
    def polls(self) -> set[Instruction]:
        """The accesses by which a loop may wait for another thread."""
        if not any(map(may_poll, self.instructions)):
            return set()
        return set[Instruction]().union(*(loop.polls for loop in self.loops))

    @functools.cached_property
    def may_wait_for_blocks(self) -> bool:
        """Whether it polls memory that may be global."""
        return any(not (i.opcode.polls or "shared" in i.mods) for i in self.polls)
