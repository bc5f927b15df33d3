"""Check a launch's arguments against what the kernel declares."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import bfloat16
from ..compiler.program import Definition, Parameter, Program
from ..compiler.stores import stored_through
from ..display.numerals import counted
from ..errors import LaunchError
from ..runtime.launch import Pointer, Struct, TensorMap
from ..runtime.memory import Buffer, DType, is_numeric, is_record
from . import structs
from .arrays import DeviceArray, TensorArray, as_buffer

_C_NAMES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "unsigned"}
_C_NAMES |= {"float16": "half", "bfloat16": "__nv_bfloat16"}
_MOST_REMEMBERED = 256  # values of one parameter


@functools.lru_cache(maxsize=1024)
def _declaration(name: str, type_: str | DType | None, is_array: bool) -> str:
    return f"`{_C_NAMES.get(str(type_), str(type_ or 'void'))}{'*' * is_array} {name}`"


def _declared(parameter: Parameter) -> str:
    return _declaration(parameter.name, parameter.vector or parameter.dtype, parameter.is_array)


def _cure(parameter: Parameter, given: DType, is_tensor: bool) -> str:
    """How to make an array of the type that a pointer needs."""
    wanted = parameter.dtype or np.dtype(np.float32)
    library = "torch" if is_tensor else "ml_dtypes" if bfloat16.is_one(wanted) else "np"
    name = f"{library}.{wanted}"
    if given.kind == "c":  # a conversion would drop the imaginary parts
        return (
            f"Use `.view({library}.float{4 * given.itemsize})`, which has each number's two parts."
        )
    if given.names:
        return f"Use `.view({name})`, if every field is of that type."
    cure = f"Use `.{'to' if is_tensor else 'astype'}({name})`"
    if given.itemsize < min(wanted.itemsize, 4) and (parameter.vector or wanted.kind in "iu"):
        cure += f" to convert each number, or `.view({name})` if the kernel reads them packed"
    return f"{cure}."


def _array(parameter: Parameter, arg: Any) -> Buffer:
    buffer = arg._buffer if type(arg) is DeviceArray else as_buffer(arg, _declared(parameter))
    dtype, wanted = buffer.dtype, parameter.dtype
    if wanted is None and (is_numeric(dtype) or is_record(dtype)):
        if parameter.fields:
            structs.require_layout(parameter, dtype)
        return buffer
    if wanted is None or (dtype != wanted and not (is_numeric(dtype) and parameter.takes(dtype))):
        raise LaunchError(
            f"{_declared(parameter)} needs an array of {wanted or 'numbers'}, and was given one "
            f"of {dtype}. {_cure(parameter, dtype, isinstance(arg, TensorArray))}"
        )
    return buffer


def _pointer(parameter: Parameter, arg: Any) -> Buffer | np.uint64:
    return np.uint64(0) if arg is None else _array(parameter, arg)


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
        raise LaunchError(
            f"{value:,} does not fit in `{field.name}`, which has {counted(count, 'bit')}."
        )
    placed = value % (1 << count) << 8 * field.offset + field.bits.start
    raw[:] = (int.from_bytes(raw, "little") | placed).to_bytes(len(raw), "little")


def struct(parameter: Parameter, arg: Any) -> Struct:
    """The bytes and the pointers of a struct, or of an array of them."""
    raw, pointers = bytearray(parameter.size * math.prod(parameter.shape)), []
    if isinstance(arg, Struct) and len(arg.numbers) == len(raw):
        return arg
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


def written_by(kernel: Definition, args: Sequence[Any]) -> Iterator[Any]:
    """The arrays that a launch may store to, those inside structs included."""
    program = kernel.program_for(args)
    for number in stored_through(program):
        parameter, arg = program.parameters[number], args[number]
        if parameter.is_array and not parameter.is_const:
            yield arg
        elif _converter(parameter) is struct:
            pointers = struct(parameter, arg).pointers
            yield from (DeviceArray(each.buffer) for _, each in pointers if not each.is_const)


def _tensor_map(parameter: Parameter, arg: Any) -> Any:
    if parameter.is_array:
        return (
            arg._replace(is_pointed_to=True) if type(arg) is TensorMap else _pointer(parameter, arg)
        )
    if not isinstance(arg, TensorMap):
        raise LaunchError(
            f"`{parameter.name}` needs a tensor map, not {type(arg).__name__}. Make one with "
            "lab.tensor_map(matrix, box)."
        )
    return arg


def _converter(parameter: Parameter) -> Callable[[Parameter, Any], Any]:
    if parameter.is_tensor_map:
        return _tensor_map
    if parameter.is_array:
        return _pointer
    return struct if parameter.dtype is None else _number


class Converter:
    """Checks the arguments of one program's launches."""

    def __init__(self, program: Program) -> None:
        self.program = program
        # The same sizes come again and again. Floats are not remembered, because 1.0 would be
        # taken for 1, and -0.0 for 0.0.
        self._steps: list[tuple[Parameter, Callable[[Parameter, Any], Any], dict[int, Any]]] = [
            (parameter, _converter(parameter), {}) for parameter in program.parameters
        ]

    def convert(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments, with numbers as the declared C types. Raises LaunchError for a misfit."""
        if len(args) != len(self._steps):
            names = [parameter.name for parameter in self.program.parameters]
            raise LaunchError(
                f"`{self.program.name}` takes {counted(len(names), 'argument')} "
                f"({', '.join(names)}), and was given {len(args)}."
            )
        converted = []
        for i, (parameter, check, known) in enumerate(self._steps):
            kind = type(arg := args[i])
            if kind is DeviceArray and check is _pointer and arg.dtype is parameter.dtype:
                value = arg._buffer
            elif kind is not int and kind is not bool:
                value = check(parameter, arg)
            elif (value := known.get(arg)) is None:
                value = check(parameter, arg)
                if len(known) < _MOST_REMEMBERED:
                    known[arg] = value
            converted.append(value)
        return tuple(converted)
