"""One field of a C format, such as `%+08.3f`, filled in as the GNU C library does it.

A GPU only collects `printf`'s arguments; the host's library makes the text. Python's own `%`
differs from C's in many small ways, so it is used only for the digits.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

_HEX_DIGITS = 13  # in the fraction of a float64
_NULL = b"(null)"


@dataclass(frozen=True)
class Field:
    flags: str
    width: int
    precision: int | None
    letter: str

    def pad(self, text: bytes) -> bytes:
        return text.ljust(self.width) if "-" in self.flags else text.rjust(self.width)

    def _number(self, prefix: str, digits: str, zeros_allowed: bool = True) -> bytes:
        if "0" in self.flags and "-" not in self.flags and zeros_allowed:
            digits = digits.rjust(self.width - len(prefix), "0")
        text = prefix + digits
        return self.pad((text.upper() if self.letter.isupper() else text).encode())

    def _sign(self, is_negative: bool) -> str:
        return "-" if is_negative else "+" if "+" in self.flags else " " * (" " in self.flags)

    def integer(self, value: int) -> bytes:
        base = {"o": "o", "x": "x", "X": "x"}.get(self.letter, "d")
        least = 1 if self.precision is None else self.precision
        digits = (format(abs(value), base) if value else "").rjust(least, "0")
        prefix = self._sign(value < 0) if self.letter in "di" else ""
        if "#" in self.flags and base == "x" and value:
            prefix = "0x"
        if "#" in self.flags and base == "o" and not digits.startswith("0"):
            digits = "0" + digits
        return self._number(prefix, digits, zeros_allowed=self.precision is None)

    def real(self, value: float) -> bytes:
        sign, size = self._sign(math.copysign(1, value) < 0), abs(value)
        if not math.isfinite(size):
            return self._number(sign, str(size), zeros_allowed=False)
        if self.letter in "aA":
            return self._number(sign + "0x", self._hexadecimal(size))
        precision = 6 if self.precision is None else self.precision
        point = "#" if "#" in self.flags else ""
        return self._number(sign, format(size, f"{point}.{precision}{self.letter}"))

    def _hexadecimal(self, size: float) -> str:
        exponent = int(size.hex().partition("p")[2])
        places = _HEX_DIGITS if self.precision is None else self.precision
        scaled = round(Fraction(size) / Fraction(2) ** exponent * 16**places)
        digits = format(scaled, f"0{places + 1}x")
        fraction = digits[1:].rstrip("0") if self.precision is None else digits[1:]
        point = "." if fraction or "#" in self.flags else ""
        return f"{digits[0]}{point}{fraction}p{exponent:+}"

    def string(self, text: bytes | None) -> bytes:
        if text is None:  # a null pointer, which is named only if there is room
            text = _NULL if _NULL[: self.precision] == _NULL else b""
        return self.pad(text[: self.precision])

    def pointer(self, address: int) -> bytes:
        if not address:
            return self.pad(b"(nil)")
        return Field(self.flags + "#", self.width, self.precision, "x").integer(address)
