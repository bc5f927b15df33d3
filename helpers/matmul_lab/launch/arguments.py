"""Check a launch's shape and arguments against what the kernel declares."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.program import Parameter, Program
from ..errors import Index3, LaunchError
from .arrays import DeviceArray

MOST_THREADS = 1024
_LIMITS = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64)}
_C_NAMES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "unsigned"}


def extent(value: Any, what: str) -> Index3:
    """A grid or a block as (x, y, z)."""
    axes = value if isinstance(value, tuple | list) else (value,)
    try:
        x, y, z = (*map(operator.index, axes), 1, 1)[: max(3, len(axes))]
    except (TypeError, ValueError):
        raise LaunchError(
            f"The {what} must be a whole number, or a tuple of up to three, not {value!r}. "
            "`/` gives a float; lab.cdiv(n, size) divides and rounds up."
        ) from None
    if min(x, y, z) < 1:
        raise LaunchError(
            f"The {what} {value!r} is empty. `//` rounds down; lab.cdiv(n, size) rounds up."
        )
    if what == "block" and x * y * z > MOST_THREADS:
        raise LaunchError(
            f"A block of {value!r} has {x * y * z:,} threads, and the most is {MOST_THREADS}. "
            "Use a smaller block, such as (16, 16), and more blocks."
        )
    if any(map(operator.gt, (x, y, z), _LIMITS[what])):
        raise LaunchError(f"The {what} {value!r} is too large: the limits are {_LIMITS[what]}.")
    return x, y, z


def _declaration(parameter: Parameter) -> str:
    kind = _C_NAMES.get(str(parameter.dtype), str(parameter.dtype or "void"))
    return f"`{kind}{'*' * parameter.is_array} {parameter.name}`"


def _array(parameter: Parameter, arg: Any) -> Any:
    if not isinstance(arg, DeviceArray):
        if not isinstance(arg, np.ndarray) and not hasattr(arg, "__cuda_array_interface__"):
            raise LaunchError(
                f"{_declaration(parameter)} needs an array, not {type(arg).__name__}."
            )
        if not isinstance(arg, np.ndarray):
            import cupy

            arg = cupy.asarray(arg)
        if not arg.flags.c_contiguous:
            raise LaunchError(
                f"`{parameter.name}` is not contiguous: it is a transposed or sliced view, whose "
                "rows do not lie end to end. Pass a row-major copy: np.ascontiguousarray(a)."
            )
    if arg.dtype.kind not in "biuf" or (
        parameter.dtype is not None and arg.dtype != parameter.dtype
    ):
        raise LaunchError(
            f"{_declaration(parameter)} needs an array of {parameter.dtype or 'numbers'}, and was "
            f"given one of {arg.dtype}. Use `.astype(np.{parameter.dtype or 'float32'})`."
        )
    return arg


@functools.cache
def _range(dtype: np.dtype[Any]) -> range:
    return range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _number(parameter: Parameter, arg: Any) -> Any:
    dtype = parameter.dtype
    if dtype is None:
        raise LaunchError(f"`{parameter.name}` is a struct. Pass its fields as separate arguments.")
    is_whole = isinstance(arg, int | np.integer | np.bool_)
    if not is_whole and not (dtype.kind == "f" and isinstance(arg, float | np.floating)):
        given = "an array" if hasattr(arg, "__len__") and hasattr(arg, "dtype") else repr(arg)
        wanted = "a number" if dtype.kind == "f" else "a whole number"
        raise LaunchError(f"{_declaration(parameter)} needs {wanted}, not {given}.")
    if dtype.kind != "f":
        fits = int(arg) in _range(dtype)
    else:
        fits = (
            not float(np.finfo(dtype).max)
            < abs(arg if isinstance(arg, int) else float(arg))
            < math.inf
        )
    if not fits:
        raise LaunchError(
            f"{arg:,} does not fit in {_declaration(parameter)}. Declare a wider type."
        )
    return dtype.type(arg)


def convert(program: Program, args: Sequence[Any]) -> list[Any]:
    """The arguments, with numbers as the declared C types. Raises LaunchError for a misfit."""
    parameters = program.parameters
    if len(args) != len(parameters):
        raise LaunchError(
            f"`{program.name}` takes {len(parameters)} arguments "
            f"({', '.join(p.name for p in parameters)}), and was given {len(args)}."
        )
    return [
        (_array if p.is_array else _number)(p, a) for p, a in zip(parameters, args, strict=True)
    ]
