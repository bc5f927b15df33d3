"""Instructions that compare numbers, and those that choose between two values."""

import operator

import numpy as np

from .....runtime.memory import Array
from ....ptx.opcodes import Pipe, Role
from ....ptx.values import BOOL, TYPES, U32, Type, same
from . import formats
from .formats import F32, FLOAT_TYPES, FORMATS, PAIRS, Format
from .modifiers import INTEGER_TYPES, Function, Meaning, Modifiers
from .rows import computes, priced

_ORDERS: dict[str, Function] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_ON_INTEGERS = _ORDERS | {
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
}
# With a NaN, the plain comparisons are false and the unordered ones, such as `ltu`, are true.
_ON_FLOATS: dict[str, Function] = {
    **_ORDERS,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_COMBINATIONS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_CLASSES: dict[str, Function] = {
    "finite": lambda a, tiny: np.isfinite(a),
    "infinite": lambda a, tiny: np.isinf(a),
    "number": lambda a, tiny: a == a,
    "notanumber": lambda a, tiny: a != a,
    "normal": lambda a, tiny: np.isfinite(a) & ((np.abs(a) >= tiny) | (a == 0)),
    "subnormal": lambda a, tiny: (np.abs(a) < tiny) & (a != 0),
}
_NUMBERS = (*INTEGER_TYPES, *FLOAT_TYPES)


def _test(modifiers: Modifiers, kind: str) -> tuple[Function, Type]:
    """The comparison of two numbers, and their type."""
    if kind in INTEGER_TYPES:
        return _ON_INTEGERS[modifiers.require(_ON_INTEGERS)], TYPES[kind]
    test, form = _ON_FLOATS[modifiers.require(_ON_FLOATS)], FLOAT_TYPES[kind]
    if modifiers.has("ftz"):
        return lambda *pair: test(*(form.flush(form.decode(a)) for a in pair)), form.register
    return lambda a, b: test(form.decode(a), form.decode(b)), form.register


def _condition(modifiers: Modifiers, kind: str, with_opposite: bool = False) -> Meaning:
    """A comparison, perhaps combined with a predicate, and perhaps the same for its opposite."""
    test, dtype = _test(modifiers, kind)
    combine = _COMBINATIONS.get(modifiers.take(_COMBINATIONS))
    if not combine:
        return (lambda a, b: (test(a, b), ~test(a, b))) if with_opposite else test, [dtype] * 2

    def compute(a: Array, b: Array, c: Array) -> Array | tuple[Array, Array]:
        holds = test(a, b)
        return (combine(holds, c), combine(~holds, c)) if with_opposite else combine(holds, c)

    return compute, [dtype, dtype, BOOL]


def _for_pairs(function: Function, types: list[Type]) -> Meaning:
    return formats.on_both_halves(function, types), [U32, U32, *types[2:]]


def _set_predicate(modifiers: Modifiers) -> Meaning:
    kind = modifiers.require(_NUMBERS)
    function, types = _condition(modifiers, kind, modifiers.results == 2 and kind not in PAIRS)
    return _for_pairs(function, list(types)) if kind in PAIRS else (function, types)


def _set(modifiers: Modifiers) -> Meaning:
    """A comparison whose truth is 1.0 as a float, or all ones as an integer."""
    to, kind = modifiers.require(_NUMBERS), modifiers.require(_NUMBERS)
    if to in FLOAT_TYPES:
        true = FLOAT_TYPES[to].encode(np.ones((1, 1)))
    else:
        true = ~np.zeros((1, 1), np.uint16 if kind in PAIRS else TYPES[to])
    condition, types = _condition(modifiers, kind)
    if kind not in PAIRS:
        return lambda *args: condition(*args) * true, types
    halves, types = _for_pairs(condition, list(types))
    return lambda *args: formats.pack(*(holds * true for holds in halves(*args))), types


def _classify(modifiers: Modifiers) -> Meaning:
    test = _CLASSES[modifiers.require(_CLASSES)]
    form: Format = FORMATS[modifiers.require(("f32", "f64"))]
    return lambda a: test(a, form.tiny), [form.dtype]


def _select(modifiers: Modifiers) -> Meaning:
    dtype = TYPES[modifiers.require(TYPES)]
    return lambda a, b, choose_a: np.where(choose_a, a, b), [dtype, dtype, BOOL]


def _select_by_sign(modifiers: Modifiers) -> Meaning:
    dtype, chooser = TYPES[modifiers.require(TYPES)], TYPES[modifiers.require(("s32", "f32"))]
    flush = F32.flush if modifiers.has("ftz") else same
    return lambda a, b, c: np.where(flush(c) >= 0, a, b), [dtype, dtype, chooser]


computes("setp", _set_predicate, Role.COMPARE, most_results=2)
computes("set", _set)
computes("testp", _classify)
computes(
    "selp", _select, Role.SELECT, moved=slice(2), is_copy=True, cost=priced(f64={Pipe.INTEGER: 2})
)
computes("slct", _select_by_sign)
