"""Check a launch's shape and arguments against what the kernel declares."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..compiler.program import Parameter, Program
from ..errors import Index3, LaunchError
from ..runtime.launch import TensorMap
from .arrays import DeviceArray, as_cupy

MOST_THREADS = 1024
_LIMITS = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64)}
_C_NAMES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "unsigned"}
_C_NAMES |= {"float16": "half"}
_MOST_REMEMBERED = 256  # values of one parameter


def _extent(value: Any, what: str) -> Index3:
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


@functools.lru_cache(maxsize=1024, typed=True)  # typed, or 2.0 would pass once 2 had
def _known_extent(what: str, *axes: Any) -> Index3:
    return _extent(axes, what)


def extent(value: Any, what: str) -> Index3:
    """A grid or a block as (x, y, z)."""
    try:
        return _known_extent(what, *value) if type(value) is tuple else _known_extent(what, value)
    except (TypeError, LaunchError):
        pass  # a list, or a mistake, whose message must quote the value as it was given
    return _extent(value, what)


def _declaration(parameter: Parameter) -> str:
    kind = _C_NAMES.get(str(parameter.dtype), str(parameter.dtype or "void"))
    return f"`{kind}{'*' * parameter.is_array} {parameter.name}`"


def _array(parameter: Parameter, arg: Any) -> Any:
    if not isinstance(arg, DeviceArray):
        array = arg if isinstance(arg, np.ndarray) else as_cupy(arg)
        if array is None:
            raise LaunchError(
                f"{_declaration(parameter)} needs an array, not {type(arg).__name__}."
            )
        arg = array
        if not arg.flags.c_contiguous:
            raise LaunchError(
                f"`{parameter.name}` is not contiguous: it is a transposed or sliced view, whose "
                "rows do not lie end to end. Pass a row-major copy: np.ascontiguousarray(a)."
            )
    dtype, wanted = arg.dtype, parameter.dtype
    if dtype.kind not in "biuf" if wanted is None else dtype != wanted:
        raise LaunchError(
            f"{_declaration(parameter)} needs an array of {parameter.dtype or 'numbers'}, and was "
            f"given one of {arg.dtype}. Use `.astype(np.{parameter.dtype or 'float32'})`."
        )
    return arg


@functools.cache
def _range(dtype: np.dtype[Any]) -> range:
    return range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _is_array(arg: Any) -> bool:
    return hasattr(arg, "__len__") and hasattr(arg, "dtype") and not isinstance(arg, TensorMap)


def _number(parameter: Parameter, arg: Any) -> Any:
    dtype = parameter.dtype
    if dtype is None:
        raise LaunchError(f"`{parameter.name}` is a struct. Pass its fields as separate arguments.")
    is_whole = isinstance(arg, int | np.integer | np.bool_)
    if not is_whole and not (dtype.kind == "f" and isinstance(arg, float | np.floating)):
        given = "an array" if _is_array(arg) else repr(arg)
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


def _tensor_map(parameter: Parameter, arg: Any) -> TensorMap:
    if not isinstance(arg, TensorMap):
        raise LaunchError(
            f"`{parameter.name}` needs a tensor map, not {type(arg).__name__}. Make one with "
            "lab.tensor_map(matrix, box)."
        )
    return arg


class Converter:
    """Checks the arguments of one program's launches."""

    def __init__(self, program: Program) -> None:
        self.program = program
        # The same sizes come again and again. Only Python's ints are remembered, because 1.0 and
        # True would be taken for 1, and -0.0 for 0.0.
        self._steps: list[tuple[Parameter, Callable[[Parameter, Any], Any], dict[int, Any]]] = [
            (each, _array if each.is_array else _tensor_map if each.is_tensor_map else _number, {})
            for each in program.parameters
        ]

    def convert(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments, with numbers as the declared C types. Raises LaunchError for a misfit."""
        if len(args) != len(self._steps):
            names = [parameter.name for parameter in self.program.parameters]
            raise LaunchError(
                f"`{self.program.name}` takes {len(names)} arguments ({', '.join(names)}), "
                f"and was given {len(args)}."
            )
        converted = []
        for i, (parameter, check, known) in enumerate(self._steps):
            arg = args[i]
            if type(arg) is not int:
                value = check(parameter, arg)
            elif (value := known.get(arg)) is None:
                value = check(parameter, arg)
                if len(known) < _MOST_REMEMBERED:
                    known[arg] = value
            converted.append(value)
        return tuple(converted)
