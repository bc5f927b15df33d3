"""A kernel's instructions, each with the source line that it came from."""

from dataclasses import dataclass

NO_LINE = 0  # of an instruction in one of the compiler's own routines


@dataclass(frozen=True)
class Statement:
    """One instruction of PTX or of machine code, as it is written."""

    text: str
    opcode: str  # without its modifiers: "LDG" for `LDG.E.128`
    line: int


@dataclass(frozen=True)
class Assembly:
    kernel: str
    source: str
    gpu: str
    ptx: tuple[Statement, ...]
    machine_code: tuple[Statement, ...] | None  # None if there is no disassembler
    origin: str = ""  # if NVIDIA's compiler did not make it here
