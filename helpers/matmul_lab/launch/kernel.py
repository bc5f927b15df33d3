"""The Kernel, and the ways to get one."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from ..compiler.cuda_cpp import CudaModule, compile_module
from ..compiler.fingerprints import of_numba
from ..compiler.numba_cuda import NumbaKernel
from ..compiler.numba_functions import with_callees
from ..compiler.program import Defines, Definition
from ..compiler.ptx_text import PtxFile
from ..display import assembly
from ..display.notebook import Shown, warn
from ..errors import InputError, LaunchError
from ..results.versions import Version, require_current
from ..runtime import resources, specs
from ..runtime.launch import Launch, TensorMap
from ..runtime.memory import Buffer
from . import arguments
from .arrays import DeviceArray, call_with_tensors, has_tensors
from .assembly import assembly_of
from .extents import extent
from .origins import function_versions
from .routing import dispatch
from .variables import DeviceVariable


def _byte_count(shared_bytes: Any) -> int:
    is_whole = hasattr(shared_bytes, "__index__") and not getattr(shared_bytes, "ndim", 0)
    if not is_whole or shared_bytes < 0:
        raise LaunchError(f"shared_bytes must be a number of bytes, not {shared_bytes!r}.")
    return operator.index(shared_bytes)


class Kernel:
    """A compiled kernel. Launch it with `kernel[grid, block](*args)`."""

    def __init__(
        self, definition: Definition, versions: tuple[Version, ...] = (), is_trusted: bool = False
    ) -> None:
        """`versions` are those of the cells that define it. The course's own are trusted."""
        self._definition, self._versions, self._is_trusted = definition, versions, is_trusted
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
        """Its definition, unless a notebook's cell has replaced it."""
        if self._versions:
            require_current(self._versions)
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
            if type(shared_bytes) is not int or shared_bytes < 0:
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
            dispatch(Launch(program, grid, block, shared_bytes, converted, self._is_trusted))

        return launch

    def with_defines(self, **defines: object) -> "Kernel":
        """The same source with other values for its macros, constants or template parameters."""
        return Kernel(self._current().with_defines(defines), self._versions, self._is_trusted)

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
        self._kernel, self._program = kernel, kernel._current().program_for(None)
        self._shape = extent(grid, "grid"), extent(block, "block"), shared_bytes
        self._numbers, self._is_early, self._is_checked = numbers, is_early, False

    def __call__(self, *arrays: Buffer | TensorMap) -> None:
        if (kernel := self._kernel)._versions:
            require_current(kernel._versions)
        if not self._is_checked:
            given = [DeviceArray(array) if type(array) is Buffer else array for array in arrays]
            converted = arguments.Converter(self._program).convert((*given, *self._numbers))
            self._numbers, self._is_checked = converted[len(arrays) :], True
        args = arrays + self._numbers
        dispatch(Launch(self._program, *self._shape, args, kernel._is_trusted, self._is_early))


class Kernels(dict[str, Kernel]):
    """The kernels of one module by name, and what the compiler had to say about it."""

    def __init__(
        self,
        module: CudaModule | PtxFile,
        versions: tuple[Version, ...] = (),
        is_trusted: bool = False,
    ) -> None:
        kernels = module.kernels.items()
        super().__init__({name: Kernel(each, versions, is_trusted) for name, each in kernels})
        self._module = module

    @property
    def warnings(self) -> str:
        """The compiler's warnings, and then what was left out, such as `main()`."""
        return "\n".join(filter(None, (self._module.warnings, self._module.notes)))

    def __missing__(self, name: str) -> Kernel:
        raise KeyError(f"There is no kernel {name!r} in this source, only {', '.join(self)}.")


def compile(source: str, defines: Defines | None = None) -> Kernels:
    """Compile CUDA C++, and return its kernels by name. Host code is left out."""
    if not isinstance(source, str):
        raise InputError(f"compile takes source code as a string, not {type(source).__name__}.")
    return Kernels(compile_module(source, defines or {}))


def definition_of(kernel: Kernel) -> Definition:
    return kernel._current()


def fingerprint_of(kernel: Kernel) -> str:
    return kernel._current().fingerprint


def module_of(kernel: Kernel) -> CudaModule:
    """The compilation that a CUDA C++ kernel is part of, which has its siblings and constants."""
    module = kernel._current().module
    if not isinstance(module, CudaModule):
        raise InputError(f"`{kernel.name}` is not written in CUDA C++.")
    return module


def siblings_of(kernel: Kernel, **defines: object) -> Kernels:
    """All the kernels of a kernel's source, perhaps with other defines."""
    return Kernels(module_of(kernel).with_defines(defines), kernel._versions, kernel._is_trusted)


def trusted(kernel: Kernel, is_trusted: bool = True) -> Kernel:
    """The same kernel, as one of the course's own, which goes to a GPU with no preflight."""
    return Kernel(kernel._definition, kernel._versions, is_trusted)


def from_numba(f: Any) -> Kernel:
    """A Kernel from an ordinary `@cuda.jit` function."""
    definition = NumbaKernel(f)
    cure = "For the new one, run `lab.from_numba` and its launcher again."
    return Kernel(
        definition, function_versions(with_callees(f.py_func), lambda g: of_numba(g, {}), cure)
    )


def cdiv(a: int, b: int) -> int:
    """`a / b` rounded up: how many blocks of `b` it takes to cover `a`."""
    try:
        return -(-operator.index(a) // operator.index(b))
    except (TypeError, ZeroDivisionError):
        raise InputError(
            f"cdiv takes two whole numbers, of which the second is not 0, and was given {a!r} and "
            f"{b!r}. In Python, `/` makes a float and `//` a whole number."
        ) from None
