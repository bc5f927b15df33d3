"""Check a launch's arguments against what the kernel declares."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import bfloat16
from ..compiler.program import Parameter, Program
from ..errors import LaunchError
from ..runtime.launch import Pointer, Struct, TensorMap
from ..runtime.memory import Buffer, is_numeric, is_record
from . import structs
from .arrays import DeviceArray, TensorArray, as_buffer

_C_NAMES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "unsigned"}
_C_NAMES |= {"float16": "half", "bfloat16": "__nv_bfloat16"}
_MOST_REMEMBERED = 256  # values of one parameter


@functools.lru_cache(maxsize=1024)
def _declaration(name: str, dtype: np.dtype[Any] | None, is_array: bool) -> str:
    return f"`{_C_NAMES.get(str(dtype), str(dtype or 'void'))}{'*' * is_array} {name}`"


def _declared(parameter: Parameter) -> str:
    return _declaration(parameter.name, parameter.dtype, parameter.is_array)


def _array(parameter: Parameter, arg: Any) -> Buffer:
    buffer = arg._buffer if type(arg) is DeviceArray else as_buffer(arg, _declared(parameter))
    dtype, wanted = buffer.dtype, parameter.dtype
    if wanted is None and (is_numeric(dtype) or is_record(dtype)):
        if parameter.fields:
            structs.require_layout(parameter, dtype)
        return buffer
    # Integers are how raw bits are held, so a packed type may be one, or be given them.
    takes_any = (
        wanted is None or parameter.is_packed and (wanted.kind in "iu" or dtype.kind in "iu")
    )
    if not is_numeric(dtype) if takes_any else dtype != wanted:
        name = f"{'ml_dtypes' if bfloat16.is_one(wanted) else 'np'}.{wanted or 'float32'}"
        cure = f"Use `.astype({name})`."
        if isinstance(arg, TensorArray):
            cure = f"Use `.to(torch.{wanted or 'float32'})`."
        elif dtype.kind == "c":  # a conversion would drop the imaginary parts
            cure = f"Use `.view(np.float{4 * dtype.itemsize})`, which has each number's two parts."
        elif dtype.names:
            cure = f"Use `.view({name})`, if every field is of that type."
        raise LaunchError(
            f"{_declared(parameter)} needs an array of {wanted or 'numbers'}, and was given one "
            f"of {dtype}. {cure}"
        )
    return buffer


@functools.cache
def _range(dtype: np.dtype[Any]) -> range:
    return range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _is_array(arg: Any) -> bool:
    return hasattr(arg, "__len__") and hasattr(arg, "dtype") and not isinstance(arg, TensorMap)


def _number(parameter: Parameter, arg: Any) -> Any:
    dtype = np.dtype(parameter.dtype)
    is_real = dtype.kind not in "biu"
    is_whole = isinstance(arg, int | np.integer | np.bool_)
    is_float = isinstance(arg, float | np.floating) or (
        isinstance(arg, np.generic) and bfloat16.is_one(arg.dtype)
    )
    if not is_whole and not (is_real and is_float):
        given = "an array" if _is_array(arg) else repr(arg)
        wanted = "a number" if is_real else "a whole number"
        raise LaunchError(f"{_declared(parameter)} needs {wanted}, not {given}.")
    if is_real:
        size = abs(arg if isinstance(arg, int) else float(arg))
        largest = bfloat16.LARGEST if bfloat16.is_one(dtype) else float(np.finfo(dtype).max)
        fits = not largest < size < math.inf
    else:
        fits = int(arg) in _range(dtype)
    if not fits:
        raise LaunchError(f"{arg:,} does not fit in {_declared(parameter)}. Declare a wider type.")
    return dtype.type(arg)


def _set_bits(raw: bytearray, field: Parameter, arg: Any) -> None:
    """Store a bit field, among the others that share its bytes."""
    value, count = int(_number(field, arg)), len(field.bits)
    lowest = -(1 << count - 1) if np.dtype(field.dtype).kind == "i" else 0
    if not lowest <= value < lowest + (1 << count):
        raise LaunchError(f"{value:,} does not fit in `{field.name}`, which has {count} bits.")
    placed = value % (1 << count) << 8 * field.offset + field.bits.start
    raw[:] = (int.from_bytes(raw, "little") | placed).to_bytes(len(raw), "little")


def struct(parameter: Parameter, arg: Any) -> Struct:
    """The bytes and the pointers of a struct, or of an array of them."""
    raw, pointers = bytearray(parameter.size * math.prod(parameter.shape)), []
    pending = [(parameter, arg)]
    while pending:
        field, value = pending.pop(0)
        if field.shape:
            pending += structs.elements(field, value)
        elif field.bits:
            _set_bits(raw, field, value)
        elif field.is_array:
            if value is not None:  # which is a null pointer
                buffer = _array(field, value)
                pointer = Pointer(field.name, buffer, field.is_const, field.dtype is None)
                pointers.append((field.offset, pointer))
        elif field.dtype is not None:
            raw[field.offset : field.offset + field.dtype.itemsize] = _number(
                field, value
            ).tobytes()
        else:
            pending += structs.members(field, value)
    return Struct(bytes(raw), tuple(pointers))


def _tensor_map(parameter: Parameter, arg: Any) -> TensorMap:
    if not isinstance(arg, TensorMap):
        raise LaunchError(
            f"`{parameter.name}` needs a tensor map, not {type(arg).__name__}. Make one with "
            "lab.tensor_map(matrix, box)."
        )
    return arg


def _converter(parameter: Parameter) -> Callable[[Parameter, Any], Any]:
    if parameter.is_array:
        return _array
    if parameter.is_tensor_map:
        return _tensor_map
    return struct if parameter.dtype is None else _number


class Converter:
    """Checks the arguments of one program's launches."""

    def __init__(self, program: Program) -> None:
        self.program = program
        # The same sizes come again and again. Only Python's ints are remembered, because 1.0 and
        # True would be taken for 1, and -0.0 for 0.0.
        self._steps: list[tuple[Parameter, Callable[[Parameter, Any], Any], dict[int, Any]]] = [
            (parameter, _converter(parameter), {}) for parameter in program.parameters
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
