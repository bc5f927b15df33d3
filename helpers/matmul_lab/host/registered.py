"""The host's own memory, once cudaHostRegister has pinned it."""

from dataclasses import dataclass, field

from ..runtime.memory import Array
from .channel import Channel
from .heap import PAGE, Block


@dataclass(eq=False)
class Registered(Block):
    """What is copied into it arrives only when the host has waited for that copy."""

    channel: Channel = field(kw_only=True)
    in_flight: list[tuple[int, Array]] = field(default_factory=list)  # offsets and bytes, in order

    def pages(self, first: int, last: int) -> range:
        """Only whole pages, since the rest of one may be the stack's or the C library's."""
        start, stop = self.address + first, self.address + last + 1
        return range(start + -start % PAGE, stop - stop % PAGE)

    def unwritten(self, offset: int, size: int) -> None:
        return None

    def read(self, offset: int, size: int) -> Array:
        data = self.channel.read(self.address + offset, size)
        for start, part in self.in_flight:
            if (first := max(start, offset)) < (stop := min(start + part.size, offset + size)):
                data[first - offset : stop - offset] = part[first - start : stop - start]
        return data

    def write(self, offset: int, data: Array, unwritten: Array | None = None) -> None:
        self.in_flight.append((offset, data))

    def deliver(self, still_pending: set[int]) -> None:
        """All but the copies to these offsets."""
        for offset, data in self.in_flight:
            if offset not in still_pending:
                self.channel.write(self.address + offset, data)
        self.in_flight = [part for part in self.in_flight if part[0] in still_pending]
