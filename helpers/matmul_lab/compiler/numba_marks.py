"""Make a checking build of a Numba kernel, by marking its arrays and indices as it is compiled.

In plain PTX, `A[row, k]` with too large a `k` is just another address inside A, and local arrays
are nameless and zeroed. A mark is a PTX comment that starts with `//@`, which the simulator obeys.
"""

import contextlib
import itertools
import linecache
import math
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

from .program import Variable

_DATA_FIELD = 4  # where Numba's array record keeps the address of the elements
_LOCAL_SPACE = 5
_serial = itertools.count()


def _assembly(builder: Any, text: str, result: Any, args: list[Any]) -> Any:
    """Emit inline PTX that the optimiser can move no memory access across."""
    from llvmlite import ir

    kind = ir.FunctionType(result or ir.VoidType(), [arg.type for arg in args])
    constraints = ",".join(["=l"] * bool(result) + ["l"] * len(args) + ["~{memory}"])
    return builder.call(ir.InlineAsm(kind, text, constraints, side_effect=True), args)


def _assigned_name(builder: Any) -> str:
    """The variable that the line being compiled assigns to."""
    place = dict(builder.debug_metadata.operands)
    file = dict(dict(place["scope"].operands)["file"].operands)
    for path in (f"{file['directory']}/{file['filename']}", file["filename"]):
        if found := re.match(r"\s*(\w+)\s*=", linecache.getline(path, place["line"])):
            return found[1]
    return "an array"


@contextlib.contextmanager
def marking(variables: list[Variable]) -> Iterator[None]:
    """Mark whatever Numba compiles inside this block, and add its arrays to `variables`."""
    from llvmlite import ir
    from numba import types
    from numba.cuda import cudaimpl
    from numba.cuda.np import arrayobj

    plain_indexing, plain_array = arrayobj.basic_indexing, cudaimpl._generic_array
    word = ir.IntType(64)

    def indexing(context: Any, builder: Any, kind: Any, array: Any, *rest: Any, **more: Any) -> Any:
        index_types, indices = rest[:2]
        if indices and all(isinstance(each, types.Integer) for each in index_types):
            args = [builder.ptrtoint(array.data, word)]
            for axis, (index, index_type) in enumerate(zip(indices, index_types, strict=True)):
                args.append(context.cast(builder, index, index_type, types.int64))
                args.append(builder.extract_value(array.shape, axis))
            operands = ", ".join(f"${i}" for i in range(len(args)))
            _assembly(builder, f"//@ index.wrap {operands};", None, args)
        return plain_indexing(context, builder, kind, array, *rest, **more)

    def new_array(context: Any, builder: Any, **how: Any) -> Any:
        array = plain_array(context, builder, **how)
        shape, symbol = tuple(how["shape"]), how["symbol_name"]
        itemsize = context.get_abi_sizeof(context.get_data_type(how["dtype"]))
        if how["addrspace"] == _LOCAL_SPACE:  # move it to a fresh place of its own
            symbol = f"lab_local_{next(_serial)}"
            declare = f".local .align 16 .b8 {symbol}[{itemsize * math.prod(shape)}];"
            text = f"{{ {declare} cvta.local.u64 $0, {symbol}; }}"
            pointer = array.type.elements[_DATA_FIELD]
            address = builder.inttoptr(_assembly(builder, text, word, []), pointer)
            array = builder.insert_value(array, address, _DATA_FIELD)
        variables.append(Variable(_assigned_name(builder), itemsize, shape, symbol))
        return array

    with (
        mock.patch.object(arrayobj, "basic_indexing", indexing),
        mock.patch.object(cudaimpl, "_generic_array", new_array),
    ):
        yield
