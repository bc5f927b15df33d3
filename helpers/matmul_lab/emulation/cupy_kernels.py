"""CuPy's `RawKernel` and `RawModule`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.cuda_cpp import CudaModule, compile_module
from ..compiler.program import Definition, Parameter
from ..errors import CompileError, LaunchError
from ..launch import devices
from ..launch.arrays import DeviceArray
from ..launch.kernel import Kernel
from .arrays import View
from .colab import nvcc_options
from .cupy_arrays import MemoryPointer
from .stand_ins import StandIn, refuse, say_once


def _pointer(parameter: Parameter, array: View) -> View:
    """CuPy passes only the address of an array's first element."""
    if not array.is_row_major:
        say_once(
            f"`{parameter.name}` was given a transposed or strided view. A RawKernel gets only its "
            "address, so it sees the elements as they lie in memory."
        )
        array = array.from_first_element()
    given, wanted = array.dtype, parameter.dtype
    if wanted is None or given == wanted:
        return array
    is_same_bits = {given.kind, wanted.kind} <= set("biu") and given.itemsize == wanted.itemsize
    if is_same_bits or (given.kind == "c" and given.itemsize == 2 * wanted.itemsize):
        return array.viewed_as(array.elements.reshape(-1).view(wanted))
    return array


def _number(parameter: Parameter, arg: Any) -> Any:
    """CuPy passes a number's bytes as they are, so their type must be the parameter's."""
    given, wanted = np.asarray(arg).dtype, parameter.dtype
    if wanted is None or {given.kind, wanted.kind} <= set("biu") or given == wanted:
        return arg
    if arg == 0 and given.itemsize >= wanted.itemsize:  # whose bytes are alike in every type
        return wanted.type(0)
    raise LaunchError(
        f"`{parameter.name}` is declared as {wanted}, and was given {arg}, which CuPy passes as "
        f"{given}. It converts nothing, so a GPU would read another number. Pass "
        f"`cupy.{wanted}({arg})`."
    )


def _argument(parameter: Parameter, arg: Any) -> Any:
    if isinstance(arg, DeviceArray):
        return _pointer(parameter, View.of(arg))
    if isinstance(arg, np.ndarray):
        if arg.size > 1 or parameter.is_array:
            raise LaunchError(
                f"`{parameter.name}` was given a NumPy array, which is in the host's memory. Copy "
                "it to the device with `cupy.asarray`."
            )
        arg = arg.reshape(())[()]
    if isinstance(arg, np.void):
        return arg.item()
    if parameter.is_array:
        return None if isinstance(arg, int) and not arg else arg
    return _number(parameter, arg) if isinstance(arg, int | float | np.number) else arg


class RawModule(StandIn):
    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: Sequence[str] = (),
        name_expressions: Sequence[str] | None = None,
        **_: Any,
    ) -> None:
        if code is None:
            refuse("cupy.RawModule(path=...)")
        self.code, self.options, self.name_expressions = code, options, name_expressions or ()

    def _compiled(self, added: str = "") -> CudaModule:
        return compile_module(self.code + added, dict(nvcc_options(self.options).defines))

    @functools.cached_property
    def _module(self) -> CudaModule:
        return self._compiled()

    def compile(self, log_stream: Any = None) -> None:
        self._module  # noqa: B018

    def definition(self, name: str) -> Definition:
        plain, bracket, _ = name.partition("<")
        is_listed = name in self.name_expressions
        # The compiler takes a template's arguments from a launch in the source.
        launch = f"\nvoid name_expression() {{ {name}<<<1, 1>>>(); }}"
        kernels = (self._compiled(launch) if bracket and is_listed else self._module).kernels
        if not (found := kernels.get(plain) or kernels.get(plain.split("::")[-1])):
            raise CompileError(f"There is no kernel {name!r} here, only {', '.join(kernels)}.")
        if not is_listed and found.program_for(None).ptx().entry != name:
            raise CompileError(
                f'CuPy finds `{name}` only if it is declared `extern "C" __global__`, or is '
                "among a RawModule's name_expressions. Otherwise C++ gives it another name."
            )
        return found

    def get_function(self, name: str) -> "RawKernel":
        kernel = RawKernel(self.code, name)
        vars(kernel)["_definition"] = self.definition(name)
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        if not (variable := self._module.variables.get(name)):
            raise CompileError(f"There is no __constant__ or __device__ variable {name!r} here.")
        return MemoryPointer(devices.current().variable(self._module, variable))


@functools.lru_cache(maxsize=64)
def _defined(code: str, name: str, options: tuple[str, ...]) -> Definition:
    """As in CuPy, a kernel that is made anew for each launch is compiled only once."""
    return RawModule(code=code, options=options).definition(name)


class RawKernel(StandIn):
    def __init__(self, code: str, name: str, options: Sequence[str] = (), *_: Any, **__: Any):
        self.code, self.name, self.options = code, name, options

    @functools.cached_property
    def _definition(self) -> Definition:
        return _defined(self.code, self.name, tuple(self.options))

    def compile(self, log_stream: Any = None) -> None:
        self._definition  # noqa: B018

    def __call__(
        self, grid: Any, block: Any, args: Sequence[Any], *, shared_mem: int = 0, stream: Any = None
    ) -> None:
        if not all(isinstance(each, tuple) for each in (grid, block)):
            raise LaunchError("CuPy takes the grid and the block as tuples, as in `(256,)`.")
        parameters = self._definition.program_for(None).parameters
        if len(args) == len(parameters):  # otherwise the launch says what it takes
            args = list(map(_argument, parameters, args))
        Kernel(self._definition)[grid, block](*args, shared_bytes=shared_mem)
