"""Mark each line and each assignment of a Numba kernel, so that one thread can be followed.

Numba's checking build is optimised, and has no names for its values. Here each one is copied to
a register of its own, by inline PTX that the optimiser may not move, drop or unroll.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from . import dwarf
from .debug_info import DebugInfo, Local
from .numba_functions import Function
from .numba_marks import Marker, assembly
from .program import Ptx


def _source_name(variable: Any) -> str:
    """Numba calls the versions of `total` "total.1" and so on, and its own variables "$..."."""
    name = str(variable.name).partition(".")[0]
    return "" if variable.is_temp or not name.isidentifier() else name


def _dtype(kind: Any) -> np.dtype[Any] | None:
    from numba import types

    if isinstance(kind, types.Boolean):
        return np.dtype(bool)
    is_number = isinstance(kind, types.Integer | types.Float)
    return np.dtype(str(types.unliteral(kind))) if is_number else None


class StepMarker(Marker):
    def __init__(self, kernel: Function) -> None:
        super().__init__(kernel)
        self._file = kernel.__code__.co_filename
        self._held: dict[str, list[Local]] = {}
        self._latest: tuple[Any, int] | None = None  # the basic block and the line last marked

    def _mark(self, builder: Any, variables: list[Local], bits: Any) -> None:
        key = f"v{len(self._held)}"
        self._held[key] = variables
        text = f".reg .b64 %__{key}; {dwarf.HOLDS}{key}\nmov.b64 %__{key}, $0;"
        set.add(assembly(builder, text, [bits]).attributes, "noduplicate")  # llvmlite lacks it

    def _statement(self, plain: Any, lowering: Any, statement: Any) -> Any:
        from llvmlite import ir

        builder, word = lowering.builder, ir.IntType(64)
        self._places[builder] = statement.loc
        place, kind = self._own_line(builder), type(statement).__name__
        name = _source_name(statement.target) if kind == "Assign" else ""
        # Numba's own copies, where paths join, may bear a line that the thread does not run.
        is_copy = kind == "Assign" and type(statement.value).__name__ == "Var"
        is_idle = kind in ("Del", "Jump") or (
            is_copy and name in ("", _source_name(statement.value))
        )
        if not place or place[0].__code__.co_filename != self._file or is_idle:
            return plain(lowering, statement)
        is_argument = kind == "Assign" and type(statement.value).__name__ == "Arg"
        line = lowering.defn_loc.line if is_argument else place[1]
        if self._latest != (builder.block, line):
            lowering.debuginfo.mark_location(builder, line)
            self._mark(builder, [], word(0))
        result = plain(lowering, statement)
        self._latest = builder.block, line
        if name and (dtype := _dtype(lowering.typeof(statement.target.name))) is not None:
            bits = lowering.loadvar(statement.target.name)
            if not isinstance(bits.type, ir.IntType):
                bits = builder.bitcast(bits, ir.IntType(8 * dtype.itemsize))
            self._mark(builder, [Local(name, dtype)], builder.zext(bits, word))
        return result

    def debug_info(self, ptx: Ptx) -> DebugInfo:
        elements = {(symbol, 0): _dtype(kind) for symbol, kind in self.element_types.items()}
        return DebugInfo(
            replace(ptx, registers=dwarf.noted_registers(ptx.text)),
            self._held,
            {place: dtype for place, dtype in elements.items() if dtype is not None},
            is_marked=True,
        )
