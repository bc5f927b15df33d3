"""What is known about a kernel's registers before it runs."""

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ptx import Instruction

_DECLARED = {"p": "pred", "rs": "b16", "h": "b16", "r": "b32", "f": "b32", "hh": "b32"}


class Value(NamedTuple):
    """A register of the new code plus an offset; with no register, a constant."""

    base: str
    offset: int = 0  # modulo 2**64
    suspect: bool = False  # whether it could be the poison of something unwritten

    @property
    def signed_offset(self) -> int:
        return (self.offset + 2**63) % 2**64 - 2**63


@dataclass(eq=False)
class Path:
    """A stretch of new code that is still being written, and what holds at its end."""

    label: str
    values: dict[str, Value]  # of the old code's registers, and of promoted variables' cells
    passed: frozenset[str]  # the labels of all stretches that a thread here must have run
    code: list[Instruction] = field(default_factory=list)

    def jump(self, onward: "Path") -> None:
        self.code.append(Instruction("bra", target=onward.label))


def cell(symbol: str, offset: int) -> str:
    """The name of the register that stands in for part of a local variable."""
    return f"{symbol}[{offset}]"


@functools.lru_cache(maxsize=1 << 14)
def declared_type(register: str) -> str:
    """A type that holds all of a register. The compiler names its registers by their types."""
    found = re.fullmatch(r"%([a-z]+)\d+@\d+", register)
    return _DECLARED.get(found[1], "b64") if found else "b64"
