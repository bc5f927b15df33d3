"""Floating-point arithmetic.

NumPy's own operations round to nearest, as most instructions ask. For other modes and for
bfloat16, a result is worked out in float64 and then rounded.
"""

import math
from collections.abc import Callable
from operator import add, mul, neg, sub
from typing import Any

import numpy as np

from .....runtime.memory import Array
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Cost, Pipe, Role
from ....ptx.values import BITS, U32, U64, same
from . import formats, integers, rounding
from .formats import BF16, F32, F64, FLOAT_TYPES, PAIRS, Format
from .modifiers import Builder, Function, Meaning, Modifiers, plain
from .rows import SUMS, computes, priced

MODES = ("rn", "rz", "rm", "rp")
Operation = Callable[[Modifiers, Format, bool], Function]  # the flag is `ftz`

_DEFAULT_NAN64 = np.array(0xFFF8 << 48, U64).view(np.float64)
_NAN_PRIORITY = {  # the order in which an H100 looks at float64 operands
    **dict.fromkeys(("add", "sub", "mul", "min", "max"), (1, 0)),
    **dict.fromkeys(("fma", "mad"), (1, 2, 0)),
}
_LIMITS = {"sat": formats.saturate, "relu": formats.rectify}
_HIGH_WORD = 0xFFFF_FFFF << 32

_NEAREST: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
_AS_FMA: dict[str, Callable[..., tuple[Array, Array, Array]]] = {
    "add": lambda a, b: (a, np.ones_like(a), b),
    "sub": lambda a, b: (a, np.ones_like(a), -b),
    "mul": lambda a, b: (a, b, np.copysign(np.zeros_like(a), a * b)),
    "fma": lambda a, b, c: (a, b, c),
    "mad": lambda a, b, c: (a, b, c),
}
_DIRECTED64: dict[str, Function] = {
    "div": rounding.divide64,
    "rcp": lambda a, mode: rounding.divide64(np.ones_like(a), a, mode),
    "sqrt": rounding.sqrt64,
}
# The GPU's special-function unit may be a bit or two off these correctly rounded values.
_APPROXIMATE: dict[str, Function] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "div": lambda a, b: np.where(np.abs(b) > 1 / F32.tiny, a * np.copysign(0, b), a / b),
}
_ARGUMENTS = {"fma": 3, "mad": 3} | dict.fromkeys(("add", "sub", "mul", "div", "min", "max"), 2)


def _widened(function: Function) -> Function:
    return lambda *args: function(*(a.astype(np.float64) for a in args))


def _exact64(op: str, mode: str) -> Function:
    if mode == "rn" and op in _NEAREST:
        return _NEAREST[op]
    if mode == "rn":
        return rounding.fma
    if op in _AS_FMA:
        return lambda *args: rounding.fma64(*_AS_FMA[op](*args), mode)
    return lambda *args: _DIRECTED64[op](*args, mode)


def _exact(op: str, form: Format, mode: str, flushes: bool) -> Function:
    """An operation that is rounded once, as IEEE 754 asks."""
    if form is F64:
        return _exact64(op, mode)
    if mode == "rn" and not flushes and form is not BF16 and op in _NEAREST:
        return _NEAREST[op]
    if op in _AS_FMA:
        return lambda *args: form.round(rounding.wide_fma(*_AS_FMA[op](*args), mode), mode, flushes)
    # A quotient or a root that is inexact in a narrow type is inexact in float64 too.
    return lambda *args: form.round(_widened(_NEAREST[op])(*args), mode, flushes)


def _high_word(a: Array) -> Array:
    return same(a.view(U64) & _HIGH_WORD).view(np.float64)


def _first_guess(op: str) -> Function:
    """`approx.ftz.f64`: the special-function unit sees only the high word, and gives only that."""

    def compute(a: Array) -> Array:
        guess = _APPROXIMATE[op](_high_word(F64.flush(a)))
        return _high_word(F64.canonical(F64.flush(guess)))

    return compute


def _rounded(modifiers: Modifiers, form: Format, flushes: bool) -> Function:
    op = modifiers.op
    if modifiers.has("approx"):
        return lambda *args: form.round(_widened(_APPROXIMATE[op])(*args), "rn")
    if op not in _NEAREST and op not in _AS_FMA:
        raise KeyError(f"{op} must be approximate")
    if op == "div" and modifiers.has("full"):
        return np.divide
    return _exact(op, form, modifiers.take(MODES) or "rn", flushes)


def _extreme(modifiers: Modifiers, form: Format, flushes: bool) -> Function:
    """`min` and `max` ignore one NaN unless told not to, and take -0 to be less than +0."""
    is_min, keeps_nan = modifiers.op == "min", modifiers.has("NaN")

    def compute(a: Array, b: Array) -> Array:
        bits, sign = BITS[a.itemsize], 1 << 8 * a.itemsize - 1
        x, y = a.view(bits), b.view(bits)
        if is_min:
            either = (np.minimum(a, b).view(bits) | (x | y) & sign).view(a.dtype)
        else:
            either = (np.maximum(a, b).view(bits) & (x & y | sign - 1)).view(a.dtype)
        if keeps_nan or not np.count_nonzero(np.isnan(either)):
            return same(either)
        return np.where(np.isnan(a), b, np.where(np.isnan(b), a, either))

    return compute


def _sign(modifiers: Modifiers, form: Format, flushes: bool) -> Function:
    return np.abs if modifiers.op == "abs" else np.negative


def _carry_nans(results: Array, operands: list[Array]) -> Array:
    """Float64 arithmetic hands on the first NaN among these operands, made quiet."""
    if not np.count_nonzero(is_nan := np.isnan(results)):
        return results
    nans = _DEFAULT_NAN64
    for operand in reversed(operands):
        nans = np.where(np.isnan(operand), F64.quiet(operand), nans)
    return np.where(is_nan, nans, results)


def _on_registers(modifiers: Modifiers, form: Format, operation: Operation) -> Function:
    """An operation, with all that happens to its operands before it and its result after it."""
    flushes = modifiers.has("ftz")
    if form is F64 and flushes and modifiers.has("approx"):
        return _first_guess(modifiers.op)
    function, limit = operation(modifiers, form, flushes), _LIMITS.get(modifiers.take(_LIMITS))
    flush: Function = form.flush if flushes else same
    priority = _NAN_PRIORITY.get(modifiers.op, range(_ARGUMENTS.get(modifiers.op, 1)))

    def compute(*registers: Array) -> Array:
        operands = [form.decode(register) for register in registers]
        values = flush(function(*map(flush, operands)))
        values = limit(values) if limit else values
        if form is F64:
            return _carry_nans(values, [operands[i] for i in priority])
        return form.encode(values)

    return compute


# The commonest instructions, spelt out for speed.
_PLAIN32: dict[str, Function] = {
    "add": lambda a, b: F32.canonical(a + b),
    "sub": lambda a, b: F32.canonical(a - b),
    "mul": lambda a, b: F32.canonical(a * b),
    "fma": lambda a, b, c: F32.canonical(rounding.fma(a, b, c)),
}


def _floats(
    names: str,
    operation: Operation,
    on_integers: Builder | None = None,
    role: Role = Role.NONE,
    /,
    **row: Any,
) -> None:
    """Give a row to opcodes that take floats of any format, in pairs too, and perhaps integers."""

    def build(modifiers: Modifiers) -> Meaning:
        kind = modifiers.take(FLOAT_TYPES)
        if on_integers and not kind:
            return on_integers(modifiers)
        form, count = FLOAT_TYPES[kind], _ARGUMENTS.get(modifiers.op, 1)
        is_plain = form is F32 and modifiers.op in _PLAIN32 and modifiers.are_only("rn")
        function = _PLAIN32[modifiers.op] if is_plain else _on_registers(modifiers, form, operation)
        if kind not in PAIRS:
            return function, [form.register] * count
        halves = formats.on_both_halves(function, [form.register] * count)
        return lambda *words: formats.pack(*halves(*words)), [U32] * count

    computes(names, build, role, **row)


def _copy_sign(modifiers: Modifiers) -> Meaning:
    dtype = FLOAT_TYPES[modifiers.require(("f32", "f64"))].dtype
    return lambda sign, size: np.copysign(size, sign), [dtype] * 2


def _special(f32: Cost, f64: Cost, **others: Cost) -> Callable[[Instruction], Cost]:
    """The cost of a routine that rounds exactly, unless an approximation will do."""
    exact = priced(f32=f32, f64=f64, **others)
    return lambda i: exact(i) if {"approx", "full"}.isdisjoint(i.mods) else _approximate(i)


def _approximate(instruction: Instruction) -> Cost:
    """Unless subnormal numbers are flushed, they are scaled."""
    return {_SFU: 1, _F32: 1} if "ftz" in instruction.mods else {_SFU: 1, _F32: 2, _INT: 1}


_SFU, _F32, _F64, _INT = Pipe.SPECIAL, Pipe.FLOAT32, Pipe.FLOAT64, Pipe.INTEGER
_FLOATS: dict[str, Cost] = {"f16": {Pipe.HALF: 1}, "f32": {_F32: 1}}
_FLAGS: dict[str, Cost] = {"f16": {}, "f32": {}, "f64": {}}  # on the instruction that follows
_SUM = {"cost": priced(**_FLOATS, **SUMS), "flops": 1}
_PRODUCT = priced(**_FLOATS, i32={Pipe.MULTIPLY: 1}, i64={Pipe.MULTIPLY: 3, _INT: 1})
_LINEAR = {"is_linear": True, "expand": integers.carrying}
_FUSED = {"exact": (lambda a, b, c: a * b + c, "{} * {} + {}"), "cost": _PRODUCT, "flops": 2}

_floats("add", _rounded, integers.add, Role.ADD, exact=(add, "{} + {}"), **_SUM, **_LINEAR)
_floats("sub", _rounded, integers.add, Role.SUBTRACT, exact=(sub, "{} - {}"), **_SUM, **_LINEAR)
_floats(
    "mul",
    _rounded,
    integers.multiply,
    Role.MULTIPLY,
    exact=(mul, "{} * {}"),
    is_linear=True,
    cost=_PRODUCT,
    flops=1,
)
_floats("mad", _rounded, integers.multiply_add, Role.MULTIPLY_ADD, **_FUSED, **_LINEAR)
_floats("fma", _rounded, None, Role.MULTIPLY_ADD, **_FUSED)
_floats("min", _extreme, plain(np.minimum, 2), Role.EXTREME, exact=(min, "min({}, {})"))
_floats("max", _extreme, plain(np.maximum, 2), Role.EXTREME, exact=(max, "max({}, {})"))
_floats("abs", _sign, plain(np.abs, 1), cost=priced(**_FLAGS))
_floats(
    "neg",
    _sign,
    plain(np.negative, 1),
    Role.NEGATE,
    exact=(neg, "-({})"),
    is_linear=True,
    cost=priced(**_FLAGS, **SUMS),
)
computes("copysign", _copy_sign)
_floats("ex2 sin cos tanh", _rounded, cost=_approximate)
_floats("lg2", _rounded, exact=(math.log2, "log2({})"), cost=_approximate)
_floats("rsqrt", _rounded, exact=(lambda a: a**-0.5, "rsqrt({})"), cost=_approximate)
# These stand for routines, whose usual paths were counted in machine code.
_CALL = {_SFU: 1, Pipe.CONTROL: 3}
_floats(
    "div",
    _rounded,
    plain(integers.quotient, 2),
    Role.DIVIDE,
    expand=integers.dividing,
    exact=(integers.exact_quotient, "{} / {}"),
    cost=_special(
        _CALL | {_SFU: 2, _F32: 5}, _CALL | {_F64: 8, _F32: 1, _INT: 3}, **integers.DIVISIONS
    ),
    flops=1,
)
_RECIPROCAL = _special(_CALL | {_F32: 3, _INT: 3}, _CALL | {_F64: 5, _INT: 3})
_ROOT = _special(_CALL | {_F32: 4, _INT: 2}, _CALL | {_F64: 8, _INT: 4})
_floats("rcp", _rounded, cost=_RECIPROCAL)
_floats("sqrt", _rounded, exact=(math.sqrt, "sqrt({})"), cost=_ROOT)
