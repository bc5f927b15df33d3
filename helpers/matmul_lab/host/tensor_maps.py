"""Find a program's tensor maps among the bytes that a launch is given.

To a program a map is 128 opaque bytes, which it may copy anywhere: into an argument, a struct, an
array or a constant. They are the driver's on a GPU, and the simulator's otherwise. Either way they
are recognised as those that a call has made.
"""

from collections.abc import Iterator

from ..runtime.tilings import MAP_ALIGNMENT, MAP_BYTES, Tiling
from .heap import Block

_MOST_SEARCHED = 1 << 18  # bytes of one array


class TensorMaps(dict[bytes, Tiling]):
    """Those that a program has made, by their bytes."""

    def within(self, raw: bytes) -> Iterator[tuple[int, Tiling]]:
        """Each with its offset."""
        for offset in range(0, len(raw) - MAP_BYTES + 1, MAP_ALIGNMENT) if self else ():
            if tiling := self.get(raw[offset : offset + MAP_BYTES]):
                yield offset, tiling

    def held_by(self, block: Block) -> Iterator[tuple[int, Tiling]]:
        if self and MAP_BYTES <= block.size <= _MOST_SEARCHED:
            yield from self.within(block.read(0, block.size).tobytes())
