"""The Kernel, and the ways to get one."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from ..compiler.cuda_cpp import CudaModule, compile_module
from ..compiler.numba_cuda import NumbaKernel
from ..compiler.program import Defines, Definition
from ..display import assembly
from ..display.notebook import Shown, warn
from ..errors import InputError, LaunchError
from ..runtime import resources, specs
from ..runtime.launch import Launch, TensorMap
from ..runtime.memory import Buffer
from . import arguments
from .arrays import DeviceArray, call_with_tensors, has_tensors
from .assembly import assembly_of
from .extents import extent
from .origins import Guard, numba_guard
from .routing import dispatch
from .variables import DeviceVariable


def _byte_count(shared_bytes: Any) -> int:
    is_whole = hasattr(shared_bytes, "__index__") and not getattr(shared_bytes, "ndim", 0)
    if not is_whole or shared_bytes < 0:
        raise LaunchError(f"shared_bytes must be a number of bytes, not {shared_bytes!r}.")
    return operator.index(shared_bytes)


class Kernel:
    """A compiled kernel. Launch it with `kernel[grid, block](*args)`."""

    def __init__(self, definition: Definition, guard: Guard | None = None) -> None:
        self._definition, self._guard = definition, guard
        self._converter: arguments.Converter | None = None  # for the program launched last

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def source(self) -> str:
        return self._definition.source

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def _current(self) -> Definition:
        """Its definition, after a warning if a notebook's cell has replaced it."""
        if self._guard:
            self._guard(self._definition.name)
        return self._definition

    def __call__(self, *args: Any, **options: Any) -> None:
        raise LaunchError(f"A launch needs a grid and a block: {self.name}[grid, block](...).")

    def __getitem__(self, shape: Any) -> Callable[..., None]:
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise LaunchError(
                f"The brackets take a grid and a block: {self.name}[grid, block](...). "
                "Dynamic shared memory goes with the arguments, as shared_bytes=."
            )
        grid, block = extent(shape[0], "grid"), extent(shape[1], "block")

        def launch(*args: Any, shared_bytes: int = 0, **others: Any) -> None:
            if others:
                raise LaunchError(
                    f"A launch does not take {', '.join(others)}=. Give the kernel's arguments in "
                    "order; the only keyword is shared_bytes."
                )
            shared_bytes = _byte_count(shared_bytes)
            if has_tensors(args):
                # Not `launch` itself: a closure that names itself waits for the garbage collector.
                again = functools.partial(self[grid, block], shared_bytes=shared_bytes)
                written = functools.partial(arguments.written_by, self._definition)
                return call_with_tensors(again, self.name, args, written)
            program, converter = self._current().program_for(args), self._converter
            if converter is None or converter.program is not program:
                converter = self._converter = arguments.Converter(program)
            converted = converter.convert(args)
            dispatch(Launch(program, grid, block, shared_bytes, converted))

        return launch

    def with_defines(self, **defines: object) -> "Kernel":
        """The same source with other values for its macros, constants or template parameters."""
        return Kernel(self._definition.with_defines(defines), self._guard)

    def constant(self, name: str) -> int:
        """The value of a macro or a constant of the source, from which a launcher can take it."""
        values = module_of(self).constants([name]) if str(name).isidentifier() else {}
        if name not in values:
            raise InputError(
                f"The source of `{self.name}` has no whole number named {name!r}. It must be a "
                "#define, or a constant outside any function."
            )
        return values[name]

    def variable(self, name: str) -> DeviceVariable:
        """A `__constant__` or `__device__` variable of the source, with `set` and `get`."""
        return DeviceVariable(self._current().module, name)

    def resources(
        self, gpu: str = "T4", block: int | tuple[int, ...] = 256, shared_bytes: int = 0
    ) -> resources.Resources:
        """Registers, shared memory, spills and occupancy on a named GPU, which need not be here."""
        x, y, z = extent(block, "block")
        needs = resources.resources(
            self._current().program_for(None),
            specs.named(gpu),
            x * y * z,
            _byte_count(shared_bytes),
        )
        if needs.is_estimate:
            warn(resources.ESTIMATED)
        return needs

    def show_assembly(self, gpu: str = "H100") -> Shown:
        """The PTX and the machine code of each source line, for a GPU that need not be here."""
        return assembly.show(assembly_of(self._current().program_for(None), gpu))


class Prepared:
    """A launch that is made again and again on other buffers, and is checked only the first time.

    The kernel takes its buffers or tensor maps first, and then `numbers`.
    """

    def __init__(
        self,
        kernel: Kernel,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        numbers: tuple[int, ...],
        shared_bytes: int = 0,
        is_early: bool = False,
    ) -> None:
        self._program = kernel._current().program_for(None)
        self._shape = extent(grid, "grid"), extent(block, "block"), shared_bytes
        self._numbers, self._is_early, self._is_checked = numbers, is_early, False

    def __call__(self, *arrays: Buffer | TensorMap) -> None:
        if not self._is_checked:
            given = [DeviceArray(array) if type(array) is Buffer else array for array in arrays]
            converted = arguments.Converter(self._program).convert((*given, *self._numbers))
            self._numbers, self._is_checked = converted[len(arrays) :], True
        dispatch(Launch(self._program, *self._shape, arrays + self._numbers, self._is_early))


class Kernels(dict[str, Kernel]):
    """The kernels of one module by name, and what the compiler had to say about it."""

    def __init__(self, module: CudaModule) -> None:
        super().__init__({name: Kernel(kernel) for name, kernel in module.kernels.items()})
        self.compiler_warnings, self.notes = module.warnings, module.notes
        self._module = module

    @property
    def has_variables(self) -> bool:
        return bool(self._module.variables)

    def guard_with(self, guard: Guard | None) -> None:
        for kernel in self.values():
            kernel._guard = guard

    @property
    def warnings(self) -> str:
        """The compiler's warnings, and then what was left out, such as `main()`."""
        return "\n".join(filter(None, (self.compiler_warnings, self.notes)))

    def __missing__(self, name: str) -> Kernel:
        raise KeyError(f"There is no kernel {name!r} in this source, only {', '.join(self)}.")


def compile(source: str, defines: Defines | None = None) -> Kernels:
    """Compile CUDA C++, and return its kernels by name. Host code is left out."""
    if not isinstance(source, str):
        raise InputError(f"compile takes source code as a string, not {type(source).__name__}.")
    return Kernels(compile_module(source, defines or {}))


def fingerprint_of(kernel: Kernel) -> str:
    return kernel._current().fingerprint


def module_of(kernel: Kernel) -> CudaModule:
    """The compilation that a CUDA C++ kernel is part of, which has its siblings and constants."""
    module = kernel._definition.module
    if not isinstance(module, CudaModule):
        raise InputError(f"`{kernel.name}` is not written in CUDA C++.")
    return module


def siblings_of(kernel: Kernel, **defines: object) -> Kernels:
    """All the kernels of a kernel's source, perhaps with other defines."""
    siblings = Kernels(module_of(kernel).with_defines(defines))
    siblings.guard_with(kernel._guard)
    return siblings


def _python_function(kernel: Any) -> Any:
    """The function inside a `@cuda.jit` function or its Kernel; None for anything else."""
    if isinstance(kernel, Kernel):
        kernel = getattr(kernel._definition, "dispatcher", None)
    return getattr(kernel, "py_func", None)


def from_numba(f: Any) -> Kernel:
    """A Kernel from an ordinary `@cuda.jit` function."""
    return Kernel(NumbaKernel(f), numba_guard(f.py_func, _python_function))


def cdiv(a: int, b: int) -> int:
    """`a / b` rounded up: how many blocks of `b` it takes to cover `a`."""
    try:
        return -(-operator.index(a) // operator.index(b))
    except (TypeError, ZeroDivisionError):
        raise InputError(
            f"cdiv takes two whole numbers, of which the second is not 0, and was given {a!r} and "
            f"{b!r}. In Python, `/` makes a float and `//` a whole number."
        ) from None
