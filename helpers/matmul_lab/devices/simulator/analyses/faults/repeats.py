"""Recognise a launch that differs from a faultless one only in the numbers in its arrays.

In most kernels those numbers decide no branch and no address. The same threads then make the same
accesses in the same order, and a second search for faults could find nothing new.
"""

import hashlib
from collections.abc import Hashable

from .....runtime.launch import Launch
from .....runtime.memory import Array
from ...engine.regions import WINDOW, Memory, Region


def _unwritten(region: Region) -> bytes | bool:
    """A digest of which parts of an array nothing has written."""
    bits = region.allocation.unwritten if region.allocation else False
    return bits if isinstance(bits, bool) else hashlib.sha256(bits.data).digest()


def outline(launch: Launch, memory: Memory, blocks: Array) -> Hashable:
    """All about a launch, apart from the numbers in its arrays."""
    regions = [(r.size, r.start, _unwritten(r)) for r in memory.in_space("global", "const")]
    buffers = (pointer.buffer for pointer in launch.pointers())
    places = [(memory.regions[b.address >> WINDOW].rank, b.offset) for b in buffers]
    return launch.form(), launch.order, blocks.tobytes(), tuple(places), tuple(regions)
