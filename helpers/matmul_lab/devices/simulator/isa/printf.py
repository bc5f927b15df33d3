"""`printf` in a kernel."""

import re
from collections.abc import Callable

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Role
from ...ptx.values import I64, uniform
from ..engine.batch import Batch
from ..engine.events import at
from . import runs
from .printf_fields import Field

MOST_CALLS = 10_000
_MOST_ARGUMENTS = 32  # that a GPU keeps of one call
_WIDEST = 1 << 12  # the most characters that a field is padded to, or that a string has
_FIELD = re.compile(
    rb"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?"
    rb"(?P<size>hh|h|ll|l|[jzt]|)(?P<letter>[diuoxXcfFeEgGaAsp%])"
)
_BYTES = {b"hh": 1, b"h": 2, b"": 4}  # of an integer; the other sizes have 8
_SIZES_OF_CUDA = (b"", b"h", b"l", b"ll")


class _Call:
    """One thread's call. Its arguments lie side by side in its local memory."""

    def __init__(self, read: Callable[[int], bytes], arguments: int) -> None:
        self._read, self._packed, self._position = read, read(arguments), 0
        self.count = 0  # of the arguments taken
        self.unportable: list[str] = []  # what C allows, but a GPU does not

    def text(self, address: int) -> bytes:
        return self._read(address).partition(b"\0")[0]

    def _take(self, size: int) -> bytes:
        self._position += -self._position % size + size  # each is aligned to its own size
        self.count += 1
        if self.count == _MOST_ARGUMENTS + 1:
            self.unportable.append(f"more than {_MOST_ARGUMENTS} values")
        return self._packed[self._position - size : self._position].ljust(size, b"\0")

    def _integer(self, size: int, is_signed: bool = False) -> int:
        """C passes a `char` or a `short` as an `int`."""
        return int.from_bytes(self._take(max(size, 4))[:size], "little", signed=is_signed)

    def _amount(self, text: bytes) -> int:
        amount = self._integer(4, is_signed=True) if text == b"*" else int(text or b"0")
        return max(-_WIDEST, min(amount, _WIDEST))

    def _field(self, found: re.Match[bytes]) -> Field:
        width = self._amount(found["width"])
        precision = -1 if found["precision"] is None else self._amount(found["precision"])
        flags = found["flags"].decode() + ("-" if width < 0 else "")
        if found["precision"] == b"*" or found["size"] not in _SIZES_OF_CUDA:
            self.unportable.append(f"`{found[0].decode()}`")
        return Field(flags, abs(width), None if precision < 0 else precision, chr(found[0][-1]))

    def fill(self, found: re.Match[bytes]) -> bytes:
        field = self._field(found)
        match field.letter:
            case "%":
                return b"%"
            case "c":
                return field.pad(self._take(4)[:1])
            case "p":
                return field.pointer(self._integer(8))
            case "s":
                address = self._integer(8)
                return field.string(self.text(address) if address else None)
            case "d" | "i" | "u" | "o" | "x" | "X":
                size = _BYTES.get(found["size"], 8)
                return field.integer(self._integer(size, is_signed=field.letter in "di"))
        return field.real(np.frombuffer(self._take(8), np.float64).item())


def _memory_of(batch: Batch, place: tuple[int, int]) -> Callable[[int], bytes]:
    """A function that gives what one thread finds from an address to the end of its region."""

    def read(address: int) -> bytes:
        region = batch.run.memory.find(address)
        if region is None or not 0 <= (offset := address - region.address) < region.size:
            return b""
        start = at(region.positions(uniform(offset, I64), batch.shape), place)
        return region.data[start : start + min(region.size - offset, _WIDEST)].tobytes()

    return read


@runs("printf", Effect.OTHER, Role.PRINT, takes=[I64, I64])
def printf(batch: Batch, instruction: Instruction, templates: Array, arguments: Array) -> Array:
    """Unlike C's, it returns the number of its arguments; or -1 if the format is null."""
    counts, printed = np.zeros(batch.shape, np.int32), batch.run.printed
    for row, thread in np.argwhere(batch.active)[: MOST_CALLS + 1 - len(printed)]:
        place = (row, thread)
        call = _Call(_memory_of(batch, place), at(arguments, place))
        text = _FIELD.sub(call.fill, call.text(at(templates, place)))
        printed.append((int(batch.blocks[row]), text.decode(errors="replace")))
        counts[place] = min(call.count, _MOST_ARGUMENTS)
        for what in call.unportable:
            batch.run.caveats.add(
                f"the printf on line {instruction.line} has {what}, which a GPU does not print"
            )
    return np.where(templates == 0, -1, counts)


def transcript(printed: list[tuple[int, str]]) -> str:
    """What a launch printed, block by block."""
    text = "".join(line for _, line in sorted(printed[:MOST_CALLS], key=lambda pair: pair[0]))
    cut = f"[The simulator prints only the first {MOST_CALLS:,} calls of printf.]\n"
    return text + cut * (len(printed) > MOST_CALLS)
