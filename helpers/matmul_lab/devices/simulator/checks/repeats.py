"""Recognise a launch that differs from a faultless one only in the numbers in its arrays.

In most kernels those numbers decide no branch and no address. The same threads then make the same
accesses in the same order, and a second search for faults could find nothing new.
"""

import hashlib
import weakref
from collections.abc import Hashable, Sequence

import numpy as np

from ....runtime.launch import POISON, Array, Launch
from ..loader import Executable
from ..memory import Memory
from ..ptx import Instruction
from ..unrolling.folding import is_pure

_LOADS = ("ld", "ldu", "atom", "wmma")


def _steering(each: Instruction) -> Sequence[str]:
    """The operands that are more to an instruction than numbers to compute with or to move."""
    if is_pure(each) or each.name.startswith("wmma.mma"):
        return ()
    if each.op in ("st", "atom", "red", "recall"):
        return each.args[:1]
    if each.op == "wmma":
        return each.args[0], each.args[-1]
    return each.args[1:] if each.op == "shfl" else each.reads


def _is_oblivious(executable: Executable) -> bool:
    """Whether nothing that the kernel loads has a say in what it does."""
    sources: dict[str, list[Instruction]] = {}
    for each in executable.instructions:
        for name in each.results:
            sources.setdefault(name, []).append(each)
    pending = [name for each in executable.instructions for name in _steering(each)]
    while pending:
        for each in sources.pop(pending.pop(), ()):
            if each.op in _LOADS:
                return False
            pending += each.reads
    return True


def _unwritten(data: Array) -> bytes:
    """A digest of which parts of an array hold poison."""
    halves = data[: len(data) // 2 * 2].view(np.uint16)
    return hashlib.sha256(np.packbits(halves == POISON).tobytes()).digest()


def outline(launch: Launch, memory: Memory, blocks: Array) -> Hashable:
    """All about a launch, apart from the numbers in its arrays."""
    arrays = [id(arg) for arg in launch.args if isinstance(arg, np.ndarray)]
    args = tuple(
        (arrays.index(id(arg)), arg.strides) if isinstance(arg, np.ndarray) else arg.tobytes()
        for arg in launch.args
    )
    regions = tuple(
        (r.shape, r.size, r.start, r.original is None, _unwritten(r.data))
        for r in memory.in_space("global", "const")
    )
    return launch.grid, launch.block, launch.shared_bytes, blocks.tobytes(), args, regions


class Faultless:
    """The outline of each kernel's latest launch without a fault."""

    def __init__(self) -> None:
        self._oblivious: weakref.WeakKeyDictionary[Executable, bool] = weakref.WeakKeyDictionary()
        self._latest: weakref.WeakKeyDictionary[Executable, Hashable] = weakref.WeakKeyDictionary()

    def note(self, executable: Executable, launch_outline: Hashable) -> None:
        if executable not in self._oblivious:
            self._oblivious[executable] = _is_oblivious(executable)
        if self._oblivious[executable]:
            self._latest[executable] = launch_outline

    def repeats(self, executable: Executable, launch_outline: Hashable) -> bool:
        return self._latest.get(executable) == launch_outline
