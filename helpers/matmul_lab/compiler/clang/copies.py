"""Move a `float4` with one instruction, as NVRTC does.

clang copies a struct with `memcpy`, which it later cuts up as it likes. And where it can see that
a cast pointer came from an array of floats, it trusts the array's alignment and not the cast's.
Either way a wide access, or a misaligned one, would be lost. So each is written out here.
"""

import itertools
import math
import re
from collections.abc import Iterator

from .ir import ALLOCA, SCALAR_BYTES, each_function, place_of

_WIDEST = 16  # bytes
_LONGEST = 4096  # bytes that are written out; more are left to a loop
_POINTER = r"ptr (?:noundef )?align (\d+) (.*?)"
_COPY = re.compile(
    rf"  call void @llvm\.memcpy\.p0\.p0\.i64\({_POINTER}, {_POINTER}, i64 (\d+), i1 false\).*"
)
_CLEAR = re.compile(
    rf"  call void @llvm\.memset\.p0\.i64\({_POINTER}, i8 0, i64 (\d+), i1 false\).*"
)
_SCALAR_ACCESS = re.compile(
    r"^(  (?:%\S+ = load|store) (?:volatile )?(\w+)\b.*, align )(\d+)", re.M
)
_STRUCT = re.compile(r'^(%"[^"]*"|%\S+) = type <?\{ (.*)', re.M)
_NAMED_TYPE = re.compile(r'!DICompositeType\(tag: DW_TAG_(?:structure|class|union)_type, name: ".*')
_FIRST_PART = re.compile(r'(?:\[\d+ x )*(%"[^"]*"|[%\w.]+)')


class _Module:
    def __init__(self, ir: str, is_optimised: bool) -> None:
        self._is_optimised, self._structs = is_optimised, dict(_STRUCT.findall(ir))
        self._serial = itertools.count()
        # A copy does not say its type, so we go by the sizes of the types that the source has.
        self._aligned: set[int] = set()
        self._loose: set[int] = set()
        for described in _NAMED_TYPE.findall(ir):
            bits = dict(re.findall(r", (size|align): (\d+)", described))
            is_aligned = bits.get("align") == bits.get("size")
            (self._aligned if is_aligned else self._loose).add(int(bits.get("size", 0)) // 8)

    def _word(self, type_: str) -> int:
        """The size of the first number in a type."""
        while (first := _FIRST_PART.match(type_)) and first[1] in self._structs:
            type_ = self._structs[first[1]]
        return SCALAR_BYTES.get(first[1], 4) if first else 4

    def _alignment(self, size: int, stated: list[int], are_variables: bool) -> int:
        is_likely = size not in self._loose or max(stated) >= size
        if size in self._aligned and is_likely and not are_variables:
            return min(size, _WIDEST)
        return min(*stated, size & -size, _WIDEST)

    def _at(self, pointer: str, offset: int, place: str) -> tuple[str, str]:
        name = f"%lab.at{next(self._serial)}"
        return name, f"  {name} = getelementptr inbounds i8, ptr {pointer}, i64 {offset}{place}"

    def _copy(self, found: re.Match[str], variables: dict[str, str]) -> Iterator[str]:
        to, source, size, place = found[2], found[4], int(found[5]), place_of(found[0])
        known = [variables[pointer] for pointer in (to, source) if pointer in variables]
        width = self._alignment(size, [int(found[1]), int(found[3])], len(known) == 2)
        if not 0 < size <= _LONGEST:
            yield found[0]
        elif self._is_optimised and (width < _WIDEST or len(known) == 2):
            # The optimiser joins narrow pieces up again, and must still see the pointers in them.
            yield re.sub(r"align (\d+)", lambda old: f"align {max(int(old[1]), width)}", found[0])
        else:
            word = min(max(self._word(known[0]) if known else 4, 4), width)
            # The optimiser joins words up by itself, and clang 21 crashes on its own vectors.
            step = word if self._is_optimised else width
            piece = f"<{step // word} x i{8 * word}>" if step > word else f"i{8 * word}"
            stores = []
            for offset in range(0, size, step):
                (read, first), (written, second) = (
                    self._at(p, offset, place) for p in (source, to)
                )
                end = f"align {math.gcd(width, offset)}{place}"
                yield from (first, second, f"  {read}.value = load {piece}, ptr {read}, {end}")
                stores.append(f"  store {piece} {read}.value, ptr {written}, {end}")
            yield from stores

    def _clear(self, found: re.Match[str], variables: dict[str, str]) -> Iterator[str]:
        """The simulator keeps a tile of sums in registers only if it is always cut up alike."""
        to, size, place = found[2], int(found[3]), place_of(found[0])
        word = min(self._word(variables.get(to, "")), int(found[1]))
        if self._is_optimised or size > _LONGEST or size % word:
            yield found[0]
            return
        for offset in range(0, size, word):
            written, address = self._at(to, offset, place)
            yield from (address, f"  store i{8 * word} 0, ptr {written}, align {word}{place}")

    def function(self, text: str) -> str:
        variables = dict(ALLOCA.findall(text))
        text = _COPY.sub(lambda found: "\n".join(self._copy(found, variables)), text)
        return _CLEAR.sub(lambda found: "\n".join(self._clear(found, variables)), text)


def _naturally_aligned(access: re.Match[str]) -> str:
    return f"{access[1]}{max(int(access[3]), SCALAR_BYTES.get(access[2], 1))}"


def widened(ir: str, is_optimised: bool) -> str:
    """The IR, with each access as wide as the type that the source gave it."""
    if " = type <{" not in ir:  # a packed struct has numbers that really are out of line
        ir = _SCALAR_ACCESS.sub(_naturally_aligned, ir)
    return each_function(ir, _Module(ir, is_optimised).function)
