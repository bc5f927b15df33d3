"""`printf` in a kernel."""

import re

import numpy as np

from .batch import Batch, Step, implements
from .events import at
from .instruction import Instruction
from .values import I64, reader, uniform

MOST_CALLS = 10_000
_FIELD = re.compile(r"%([-+ #0]*[\d*]*(?:\.[\d*]*)?)(hh|h|ll|l|z)?([diuoxXcfFeEgGsp%])")


def _bytes_at(batch: Batch, address: int, place: tuple[int, int]) -> bytes:
    """What one thread finds from an address to the end of its region, or the first 4 kB of it."""
    region = batch.run.memory.find(address)
    if region is None or not 0 <= (offset := address - region.address) < region.size:
        return b""
    start = at(region.positions(uniform(offset, I64), batch.shape), place)
    return region.data[start : start + min(region.size - offset, 4096)].tobytes()


def _format(batch: Batch, template: int, arguments: int, place: tuple[int, int]) -> str:
    packed, position = _bytes_at(batch, arguments, place), 0

    def string(address: int) -> str:
        return _bytes_at(batch, address, place).partition(b"\0")[0].decode(errors="replace")

    def take(dtype: str) -> int | float:
        nonlocal position
        size = np.dtype(dtype).itemsize
        position += -position % size + size  # each argument is aligned to its own size
        raw = packed[position - size : position].ljust(size, b"\0")
        value: int | float = np.frombuffer(raw, dtype)[0].item()
        return value

    def fill(field: re.Match[str]) -> str:
        style = re.sub(r"\*", lambda _: str(take("i4")), field[1])
        size, letter = 8 if field[2] in ("l", "ll", "z") else 4, field[3]
        if letter == "%":
            return "%"
        if letter in "sp":
            address = int(take("u8"))
            return f"%{style}s" % (string(address) if letter == "s" else hex(address))
        if letter == "c":
            return f"%{style}c" % (int(take("u4")) & 255)
        kind = "f8" if letter in "fFeEgG" else f"i{size}" if letter in "di" else f"u{size}"
        return f"%{style}{letter}" % take(kind)

    return _FIELD.sub(fill, string(template))


@implements("printf")
def printf(instruction: Instruction) -> Step:
    readers = [reader(arg, I64) for arg in instruction.args]

    def step(batch: Batch) -> None:
        template, arguments = (read(batch.registers) for read in readers)
        room = MOST_CALLS + 1 - len(batch.run.printed)
        for row, thread in np.argwhere(batch.active)[:room]:
            place = (row, thread)
            text = _format(batch, at(template, place), at(arguments, place), place)
            batch.run.printed.append((int(batch.blocks[row]), text))
        for name in instruction.writes:
            batch.write(name, uniform(0, I64))

    return step


def transcript(printed: list[tuple[int, str]]) -> str:
    """What a launch printed, block by block."""
    text = "".join(line for _, line in sorted(printed[:MOST_CALLS], key=lambda pair: pair[0]))
    cut = f"[The simulator prints only the first {MOST_CALLS:,} calls of printf.]\n"
    return text + cut * (len(printed) > MOST_CALLS)
