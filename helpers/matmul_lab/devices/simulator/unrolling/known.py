"""What is known about a kernel's registers before it runs."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...ptx.instruction import Instruction, Register


class Value(NamedTuple):
    """A register of the new code plus an offset; with no register, a constant."""

    base: Register | None
    offset: int = 0  # modulo 2**64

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
