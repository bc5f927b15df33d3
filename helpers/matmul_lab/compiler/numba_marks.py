"""Make a Numba kernel's mistakes visible in its PTX, by adding marks to it as it is compiled.

In plain PTX, `A[row, k]` with too large a `k` is just another address inside A, local arrays are
nameless and zeroed, `n // 0` is 0, and a thread whose `assert` fails simply returns. A mark is a
real instruction, or else a comment that starts with `//@`, which only the simulator obeys.
"""

import itertools
import linecache
import math
import re
from collections.abc import Sequence
from typing import Any

from .numba_functions import Function, OwnLines
from .numba_hooks import Hook
from .program import Variable

_DATA_FIELD = 4  # where Numba's array record keeps the address of the elements
_LOCAL_SPACE = 5


def _word() -> Any:
    from llvmlite import ir

    return ir.IntType(64)


def assembly(builder: Any, text: str, args: Sequence[Any] = (), has_result: bool = False) -> Any:
    """Emit inline PTX on 64-bit values, which the optimiser can move no memory access across."""
    from llvmlite import ir

    kind = ir.FunctionType(_word() if has_result else ir.VoidType(), [arg.type for arg in args])
    outputs = ["=l"] if has_result else []
    constraints = ",".join([*outputs, *["l"] * len(args), "~{memory}"])
    return builder.call(ir.InlineAsm(kind, text, constraints, side_effect=True), args)


def _check_indices(builder: Any, array: Any, indices: Sequence[Any]) -> None:
    args = [builder.ptrtoint(array.data, _word())]
    for axis, index in enumerate(indices):
        args += [index, builder.extract_value(array.shape, axis)]
    assembly(builder, f"//@ index.wrap {', '.join(f'${i}' for i in range(len(args)))};", args)


class Marker:
    """The hooks that mark one build of a kernel, and the arrays that they have met.

    Only the learner's own lines are marked: Numba keeps its library's functions for later builds.
    """

    def __init__(self, kernel: Function) -> None:
        self.variables: list[Variable] = []
        self.element_types: dict[str, Any] = {}  # Numba's, by symbol
        self._own_lines = OwnLines(kernel)
        self._places: dict[Any, Any] = {}  # how far each function's builder has got
        self._serial = itertools.count()

    def hooks(self, checking: bool) -> list[Hook]:
        """Any build stops at an exception, as C++ does at an `assert`. The rest costs speed."""
        from numba.cuda import cgutils, cudaimpl
        from numba.cuda.core.callconv import MinimalCallConv
        from numba.cuda.cpython import numbers
        from numba.cuda.lowering import Lower
        from numba.cuda.np import arrayobj

        traps = [
            Hook(Lower, "lower_inst", self._statement),
            Hook(MinimalCallConv, "return_user_exc", self._exception),
            Hook(MinimalCallConv, "return_status_propagate", self._exception),
        ]
        checks = [
            Hook(arrayobj, "basic_indexing", self._subscript),
            Hook(cgutils, "get_item_pointer", self._atomic_subscript),
            Hook(cudaimpl, "_generic_array", self._new_array),
            Hook(numbers, "_int_divmod_impl", self._division),
        ]
        return traps + checks if checking else traps

    def _statement(self, plain: Any, lowering: Any, statement: Any) -> Any:
        self._places[lowering.builder] = statement.loc
        return plain(lowering, statement)

    def _own_line(self, builder: Any) -> tuple[Function, int] | None:
        """The function and the line that are being compiled, if they are the learner's."""
        place = self._places.get(builder)
        function = place and self._own_lines.owner(place.filename, place.line)
        return (function, place.line) if place and function else None

    def _exception(self, plain: Any, convention: Any, builder: Any, *rest: Any, **more: Any) -> Any:
        if self._own_line(builder):  # the optimiser would merge two traps that read the same
            assembly(builder, f"trap; // number {next(self._serial)}")
        return plain(convention, builder, *rest, **more)

    def _subscript(self, plain: Any, context: Any, builder: Any, *rest: Any, **more: Any) -> Any:
        from numba import types

        _, array, kinds, indices = rest[:4]
        are_numbers = all(isinstance(kind, types.Integer) for kind in kinds)
        if indices and are_numbers and self._own_line(builder):
            pairs = zip(indices, kinds, strict=True)
            wide = [context.cast(builder, index, kind, types.int64) for index, kind in pairs]
            _check_indices(builder, array, wide)
        return plain(context, builder, *rest, **more)

    def _atomic_subscript(
        self, plain: Any, context: Any, builder: Any, *rest: Any, **more: Any
    ) -> Any:
        if more.get("wraparound") and self._own_line(builder):  # as it is for a learner's indices
            _, array, indices = rest[:3]
            _check_indices(builder, array, indices)
        return plain(context, builder, *rest, **more)

    def _division(self, plain: Any, context: Any, builder: Any, kinds: Any, *rest: Any) -> Any:
        """Numba steps around a division by zero. Make it after all, for the simulator to see."""
        from numba import types

        quotient, remainder = plain(context, builder, kinds, *rest)
        if self._own_line(builder):
            pairs = zip(rest[0], kinds.args, strict=True)
            operands = [context.cast(builder, value, kind, types.int64) for value, kind in pairs]
            with builder.if_then(builder.icmp_signed("==", operands[1], _word()(0)), likely=False):
                text = f"div.s64 $0, $1, $2; // number {next(self._serial)}"
                result = assembly(builder, text, operands, has_result=True)
                for place in (quotient, remainder):
                    builder.store(builder.trunc(result, place.type.pointee), place)
        return quotient, remainder

    def _new_array(self, plain: Any, context: Any, builder: Any, **how: Any) -> Any:
        array = plain(context, builder, **how)
        if not (place := self._own_line(builder)):
            return array
        shape, symbol = tuple(how["shape"]), how["symbol_name"]
        itemsize = context.get_abi_sizeof(context.get_data_type(how["dtype"]))
        if how["addrspace"] == _LOCAL_SPACE:  # move it to a fresh place of its own
            symbol = f"lab_local_{next(self._serial)}"
            declare = f".local .align 16 .b8 {symbol}[{itemsize * math.prod(shape)}];"
            text = f"{{ {declare} cvta.local.u64 $0, {symbol}; }}"
            pointer = array.type.elements[_DATA_FIELD]
            address = builder.inttoptr(assembly(builder, text, has_result=True), pointer)
            array = builder.insert_value(array, address, _DATA_FIELD)
        function, line = place
        assigned = re.match(r"\s*(\w+)\s*=", linecache.getline(function.__code__.co_filename, line))
        name = assigned[1] if assigned else "an array"
        self.variables.append(Variable(name, itemsize, shape, symbol))
        self.element_types[symbol] = how["dtype"]
        return array
