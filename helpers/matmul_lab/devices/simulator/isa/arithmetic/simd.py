"""Instructions that treat a 32-bit register as four bytes or two halves.

These are the dot products of integer neural networks, and PTX's "video" instructions.
"""

import operator
from typing import Any

import numpy as np

from .....runtime.memory import Array
from ....ptx.opcodes import Pipe
from ....ptx.values import I64, TYPES, U32, Type, same
from .bits import count_limit
from .integers import clamp
from .modifiers import Function, Meaning, Modifiers
from .rows import computes

_WORDS = ("u32", "s32")
_VIDEO: dict[str, Function] = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vabsdiff": lambda a, b: np.abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
    "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,  # a half is rounded away from zero
}
_SHIFTS: dict[str, Function] = {"vshl": operator.lshift, "vshr": operator.rshift}


def _word(modifiers: Modifiers) -> Type:
    return TYPES[modifiers.require(_WORDS)]


def _parts(word: Array, count: int) -> list[Array]:
    """Lowest first, and signed if the word is."""
    width = 32 // count
    return [(word << 32 - width * (i + 1) >> 32 - width).astype(I64) for i in range(count)]


def _dot_product(modifiers: Modifiers) -> Meaning:
    """`dp4a` multiplies bytes by bytes. `dp2a` multiplies halves by two of the bytes."""
    count, first = 4, 0
    if modifiers.op == "dp2a":
        count, first = 2, {"lo": 0, "hi": 2}[modifiers.require(("lo", "hi"))]

    def compute(a: Array, b: Array, c: Array) -> Any:
        pairs = zip(_parts(a, count), _parts(b, 4)[first : first + count], strict=True)
        return sum((x * y for x, y in pairs), c).astype(U32)

    return compute, [_word(modifiers), _word(modifiers), U32]


def _operation(modifiers: Modifiers, name: str, width: int) -> Function:
    """What a video instruction makes of one part of each argument."""
    if name == "vset":
        test: Function = getattr(operator, modifiers.require(("eq", "ne", "lt", "le", "gt", "ge")))
        return lambda a, b: test(a, b).astype(I64)
    is_signed = _word(modifiers).kind == "i"
    if name in _SHIFTS:
        limit = count_limit(modifiers)
        return lambda a, count: _SHIFTS[name](a, limit(count))
    # The manual has `vadd` saturate an unsigned word, but an H100 does not. That is left refused.
    if (is_signed or modifiers.op != "vadd") and modifiers.has("sat"):
        return lambda a, b: clamp(_VIDEO[name](a, b), width, is_signed)
    return _VIDEO[name]


def _video(modifiers: Modifiers) -> Meaning:
    """The parts' results are packed into a word or, with `add`, added to a third argument."""
    name = modifiers.op.rstrip("24")
    count = int(modifiers.op.removeprefix(name) or 1)
    width, adds = 32 // count, modifiers.has("add")
    operation = _operation(modifiers, name, width)

    def compute(a: Array, b: Array, c: Array | None = None) -> Any:
        results = list(map(operation, _parts(a, count), _parts(b, count)))
        if adds:
            return sum(results, same(c)).astype(U32)
        fields = [(part & (1 << width) - 1) << width * i for i, part in enumerate(results)]
        return same(sum(fields)).astype(U32)

    types = [_word(modifiers), _word(modifiers)]
    return compute, [*types, U32] if adds or count > 1 else types


computes("dp4a dp2a", _dot_product, cost={Pipe.MULTIPLY: 1})
computes(" ".join([*_SHIFTS, *(f"{name} {name}2 {name}4" for name in (*_VIDEO, "vset"))]), _video)
