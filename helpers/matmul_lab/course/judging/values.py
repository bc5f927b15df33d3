"""Write values, kernels and launches as JSON, and read them back without trusting the writer.

Pickle would let the writer choose what code the reader runs. Here each value is a list that starts
with its kind, and a kernel is its text, which the reader compiles for itself.
"""

import numbers
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import astuple, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ...compiler.cuda_cpp import CudaKernel, CudaModule
from ...compiler.fingerprints import digest
from ...compiler.headers import Files
from ...compiler.numba_cuda import NumbaProgram
from ...compiler.program import Program, Ptx, Variable
from ...launch.arguments import Converter
from ...launch.extents import extent
from ...launch.kernel import Kernel, definition_of
from ...launch.tensor_maps import tensor_map
from ...launch.variables import DeviceVariable, assigned_in
from ...runtime.launch import Launch, Pointer, Struct, TensorMap

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def _variables(written: Any) -> tuple[Variable, ...]:
    flat = (Variable(*fields) for fields in written)
    return tuple(replace(each, arrays=_variables(each.arrays)) for each in flat)


def _numba_program(name: str, source: str, parameters: Any, builds: Any) -> Program:
    """Only Python could compile it again, so it comes as PTX, which is then only simulated."""
    kernel: Any = SimpleNamespace(name=name, source=source, fingerprint=digest(repr(builds)))
    program = NumbaProgram(kernel, [p[0] for p in parameters], [p[1:] for p in parameters])
    for checking, (text, entry, file, variables, *rest) in zip((False, True), builds, strict=True):
        program._ptx[checking] = Ptx(text, entry, file, _variables(variables), *rest)
    return program


def _launch(program: Program, grid: Any, block: Any, shared_bytes: int, args: Any) -> Launch:
    """Checked as `kernel[grid, block](*args)` would check it."""
    pairs = zip(program.parameters, args, strict=True)
    args = [None if p.is_array and isinstance(arg, np.uint64) else arg for p, arg in pairs]
    shape = extent(grid, "grid"), extent(block, "block"), max(int(shared_bytes), 0)
    return Launch(program, *shape, Converter(program).convert(args))


def _struct(raw: bytes, pointers: Any) -> Struct:
    found = ((at, Pointer(name, array._buffer, *rest)) for at, (name, array, *rest) in pointers)
    return Struct(raw, tuple(found))


class Values:
    """One side's reader and writer. Each side adds the kinds that only it may read or write."""

    def __init__(self) -> None:
        self._compiled: dict[str, Any] = {}
        self.readers: dict[str, Callable[..., Any]] = {
            **{name: lambda *items, kind=kind: kind(items) for name, kind in _COLLECTIONS.items()},
            "dict": lambda *pairs: dict(pairs),
            "bytes": b64decode,
            "complex": complex,
            "dtype": descr_to_dtype,
            "array": lambda dtype, shape, raw: np.frombuffer(raw, dtype).reshape(shape).copy(),
            "scalar": lambda array: array[()],
            "module": self._module,
            "kernel": lambda module, name: Kernel(module.kernels[name]),
            "program": self._program,
            "numba program": lambda *parts: self._once(repr(parts), lambda: _numba_program(*parts)),
            "struct": _struct,
            "tensor map": tensor_map,
            "launch": _launch,
        }

    def _once(self, key: str, make: Callable[[], Any]) -> Any:
        if key not in self._compiled:
            self._compiled[key] = make()
        return self._compiled[key]

    def _module(self, files: Any, defines: Any, assigned: dict[str, Any]) -> CudaModule:
        key = repr((files, defines))
        module: CudaModule = self._once(key, lambda: CudaModule(Files(*files), defines, {}))
        for name, value in assigned.items():
            DeviceVariable(module, name).set(value)
        return module

    def _program(self, module: CudaModule, number: int) -> Program:
        kernel: CudaKernel = self._once(
            f"{id(module)} {number}", lambda: CudaKernel(module, module.code.instances[number])
        )
        return kernel.program_for(None)

    def other(self, value: Any) -> tuple[Any, ...]:
        """The kind and the parts of a value that the two sides treat differently."""
        raise NotImplementedError

    def _parts(self, value: Any) -> tuple[Any, ...]:
        match value:
            case Struct():
                return "struct", *value
            case TensorMap():
                return "tensor map", value.matrix, value.box, value.swizzle, *(value.view or ())
            case list() | tuple() | set() | frozenset():
                return next(n for n, k in _COLLECTIONS.items() if isinstance(value, k)), *value
            case dict():
                return "dict", *value.items()
            case bytes():
                return "bytes", b64encode(value).decode()
            case np.dtype():
                return "dtype", dtype_to_descr(
                    value
                ) if value.kind != "V" or value.names else value.name
            case np.ndarray() if not value.dtype.hasobject:
                return "array", value.dtype, value.shape, value.tobytes()
            case np.generic():
                return "scalar", np.asarray(value)
            case complex():
                return "complex", value.real, value.imag
            case CudaModule():
                files, defines = value.recipe
                assigned = {name: DeviceVariable(value, name).get() for name in assigned_in(value)}
                return "module", astuple(files), defines, assigned
            case Kernel() if isinstance(module := definition_of(value).module, CudaModule):
                named = module.kernels.items()
                return "kernel", module, next(n for n, k in named if k is definition_of(value))
            case CudaKernel():
                return "program", value.module, value.module.code.instances.index(value.instance)
            case NumbaProgram():
                parameters = [
                    (p.name, *k) for p, k in zip(value.parameters, value._kinds, strict=True)
                ]
                builds = [astuple(value.ptx(checking)) for checking in (False, True)]
                return "numba program", value.name, value.source, parameters, builds
            case Launch():
                return (
                    "launch",
                    value.program,
                    value.grid,
                    value.block,
                    value.shared_bytes,
                    value.args,
                )
        return self.other(value)

    def write(self, value: Any) -> Any:
        if not isinstance(value, np.generic):
            if value is None or isinstance(value, bool | int | float | str):
                return value
            if isinstance(value, numbers.Number) and not isinstance(value, complex):
                number: Any = value  # such as a Fraction
                return int(number) if number == int(number) else float(number)
        kind, *parts = self._parts(value)
        return [kind, *map(self.write, parts)]

    def read(self, written: Any) -> Any:
        if not isinstance(written, list):
            return written
        kind, *parts = written
        return self.readers[kind](*map(self.read, parts))
