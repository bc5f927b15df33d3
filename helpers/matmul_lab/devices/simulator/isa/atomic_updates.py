"""What atomic instructions make of the values in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from ...ptx.values import U32, Type
from . import arithmetic
from .arithmetic.formats import F32, FLOAT_TYPES, PAIRS
from .arithmetic.modifiers import Function, Modifiers

_ON_INTEGERS: dict[str, Function] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, top: np.where(old >= top, 0, old + 1),
    "dec": lambda old, top: np.where((old == 0) | (old > top), top, old - 1),
}
# These say where an update happens, and who sees it when. None changes the value.
_PLACES = ("global", "shared", "cta", "cluster", "gpu", "sys")
_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
# Sums of float32 numbers that are zero or at least this large are never subnormal.
_COARSE = np.float64(F32.tiny * 2**F32.fraction_bits)


def is_ordinary(values: Any) -> Any:
    """Whether NumPy's own sums of such floats are sure to be the GPU's."""
    return np.isfinite(values) & ((values == 0) | (np.abs(values) >= _COARSE))


@dataclass(frozen=True)
class Update:
    """An atomic operation. Memory and operands are read as `dtype`."""

    operation: str
    dtype: Type
    in_shared: Function  # from the old value and the operands to the new value
    in_global: Function

    def function(self, space: str, found: Array, operands: Sequence[Array]) -> Function:
        """The quickest function that is right for these values."""
        if self.dtype.kind == "f" and all(is_ordinary(v).all() for v in (found, *operands)):
            return np.add
        return self.in_shared if space == "shared" else self.in_global


_add64 = arithmetic.function("add", "f64")
# Global memory has adders of its own. They flush subnormal float32 numbers to zero, and hand on
# a float64 NaN unchanged.
_ADD_IN_GLOBAL: dict[str, Function] = {
    "f32": arithmetic.function("add", "ftz", "f32"),
    "f64": lambda a, b: np.where(np.isnan(b), b, np.where(np.isnan(a), a, _add64(a, b))),
}


def update(instruction: Instruction) -> Update:
    """What an `atom` or a `red` does. Raises KeyError for one that is not known here."""
    modifiers = Modifiers(instruction.op, instruction.mods)
    operation = modifiers.require(_ON_INTEGERS)
    if operation == "add" and (kind := modifiers.take(FLOAT_TYPES)):
        modifiers.finish(allowing=(*_PLACES, *_ORDERS, "noftz"))
        add = arithmetic.function("add", kind)
        dtype = U32 if kind in PAIRS else FLOAT_TYPES[kind].register
        in_global = _ADD_IN_GLOBAL.get(kind, add)
        return Update(operation, dtype, lambda old, term: add(term, old), in_global)
    function, dtype = _ON_INTEGERS[operation], modifiers.integer()
    modifiers.finish(allowing=(*_PLACES, *_ORDERS))
    return Update(operation, dtype, function, function)
