"""Name threads, lines and elements as the learner's source does."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ....compiler.program import Program
from ....display.numerals import counted
from ....errors import Index3
from ....runtime.launch import Launch
from ..engine.events import Finding, Thread
from ..engine.regions import Region

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}
_LANGUAGES = "cuda", "numba", "triton"
_CALLS = {  # as each of those has them
    "sync": ("__syncthreads()", "cuda.syncthreads()", "tl.debug_barrier()"),
    "warp": ("__syncwarp()", "cuda.syncwarp()", "tl.debug_barrier()"),
    "add": ("atomicAdd", "cuda.atomic.add", "tl.atomic_add"),
    "fence": ("__threadfence()", "cuda.threadfence()", "an atomic with sem='release'"),
}
_WRAPPERS = {  # as the course's header has them
    "expect_tx": "arrive_and_expect",
    "fence.proxy.async": "show_to_tma()",
    "cp.async.bulk.wait_group.read": "tma_store_wait",
    "wgmma.wait_group": "wgmma_wait",
    "cluster.sync()": "sync_cluster()",
}
_LONGEST_QUOTE = 7  # lines
_DYNAMIC = "dynamic shared memory"
Words = tuple[str, str, str]  # what happened, why it is wrong, and the usual cure


def by(axes: Sequence[int], noun: str = "") -> str:
    """Such as "16 x 16", "16 x 16 threads" or "1 thread"."""
    if noun and tuple(axes) == (1,):
        return counted(1, noun)
    return f"{' x '.join(map(str, axes))} {noun}{'s' * bool(noun)}".rstrip()


def listed(items: Sequence[object]) -> str:
    """Such as "3, 5 and 8"."""
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def coordinates(number: int, extent: Index3) -> Index3:
    z, y, x = np.unravel_index(number, extent[::-1])
    return int(x), int(y), int(z)


def spell(number: int, extent: Index3) -> str:
    """A thread or a block as `5` or `(3, 1)`: x first, and only the axes in use."""
    used = coordinates(number, extent)[: 3 if extent[2] > 1 else 2 if extent[1] > 1 else 1]
    return str(used if len(used) > 1 else used[0])


@dataclass(frozen=True)
class Namer:
    """What a diagnosis needs to know of a launch. It keeps none of its arrays alive."""

    program: Program
    grid: Index3
    block: Index3
    sizes: Mapping[str, int]  # the whole numbers among its arguments

    @classmethod
    def of(cls, launch: Launch) -> "Namer":
        pairs = zip(launch.program.parameters, launch.args, strict=True)
        sizes = {
            parameter.name: int(arg) for parameter, arg in pairs if isinstance(arg, np.integer)
        }
        return cls(launch.program, launch.grid, launch.block, sizes)

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def is_python(self) -> bool:
        return self.program.language == "numba"

    @property
    def names(self) -> Mapping[str, str]:
        """What the source's language calls a barrier and its kin."""
        return {key: row[_LANGUAGES.index(self.program.language)] for key, row in _CALLS.items()}

    def with_wrappers(self, cure: str) -> str:
        """A cure, and what the source's header calls the instructions that it names."""
        named = [f"{call} for {name}" for name, call in _WRAPPERS.items() if name in cure]
        has_header = "hopper.cuh" in self.program.source
        return f"{cure} (hopper.cuh has {listed(named)}.)" if named and has_header else cure

    def who(self, thread: Thread) -> str:
        return f"thread {spell(thread[1], self.block)} of block {spell(thread[0], self.grid)}"

    def deed(self, f: Finding) -> str:
        """Such as "thread 3 of block 0 reads"."""
        return f"{self.who(f.thread)} {VERBS[f.facts['verb']]}"

    def target(self, f: Finding) -> str:
        """The element that a faulty access was to."""
        assert f.region
        return self.element(f.region, f.facts["offset"])

    def code(self, line: int) -> str:
        lines = self.program.source.split("\n")
        return lines[line - 1].strip() if 0 < line <= len(lines) else ""

    def quote(self, line: int) -> str:
        """A numbered line. An `asm` statement is known by its last, and quoted from its first."""
        first = line
        while not self.is_python and self.code(first).startswith((":", '"')):
            first -= 1
        quoted = [f"{n:>5} | {self.code(n)}" for n in range(first, line + 1)]
        if len(quoted) > _LONGEST_QUOTE:
            quoted[_LONGEST_QUOTE - 2 : -1] = ["      | ..."]
        return "\n".join(quoted)

    def subscript(self, name: str, indices: list[int]) -> str:
        return f"{name}[{(', ' if self.is_python else '][').join(map(str, indices))}]"

    def array(self, region: Region) -> str:
        """Plain bytes that only a header declares have no name that the learner would know."""
        if region.is_dynamic and region.itemsize == 1 and self.program.language == "cuda":
            declaration = rf"\b{re.escape(region.name.rpartition('::')[2])}\s*\[\s*\]"
            return region.name if re.search(declaration, self.program.source) else _DYNAMIC
        return region.name

    def element(self, region: Region, offset: int) -> str:
        """An element as the source would write it."""
        if self.array(region) == _DYNAMIC:
            return f"byte {offset:,} of {_DYNAMIC}"
        index = offset // region.itemsize
        if abs(index) >= 2**31:  # an unsigned index that fell below zero
            index = (index + 2**31) % 2**32 - 2**31
        if not region.shape and region.size == region.itemsize and not region.is_dynamic:
            return region.name if index == 0 else f"(&{region.name})[{index}]"
        if len(region.shape) < 2 or (region.space == "global" and not self.is_python):
            return f"{region.name}[{index}]"
        indices: list[int] = []
        for extent in region.shape[:0:-1]:
            index, inner = divmod(index, max(extent, 1))
            indices.insert(0, inner)
        return self.subscript(region.name, [index, *indices])
