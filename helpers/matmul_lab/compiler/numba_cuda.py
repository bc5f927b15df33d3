"""The front end for Numba's `@cuda.jit` functions."""

import functools
import inspect
import linecache
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..display.notebook import aside
from ..display.numerals import counted
from ..display.progress import Progress
from ..errors import CompileError, InputError, LaunchError
from . import choice, fingerprints, nvrtc, recorded
from .architectures import TURING
from .clang import assembler
from .debug_info import DebugInfo
from .numba_build import ArgumentType, build
from .numba_functions import Function, frozen, outer_variables, with_callees
from .numba_steps import StepMarker
from .program import Cubin, Defines, Global, Parameter, Program, Ptx

USE_FROM_NUMBA = (
    "The launcher calls Numba's own runtime, which cannot reach the simulator or its arrays. Wrap "
    "the `@cuda.jit` function once, as in `kernel = lab.from_numba(kernel)`, and launch that. It "
    "takes the launcher's arrays as they are, with no `cuda.to_device` or `cuda.synchronize`."
)


def is_from_plain_numba(error: BaseException) -> bool:
    """Whether a launcher failed in Numba's runtime, as when it launches a `@cuda.jit` function.

    With no GPU, Numba misses its driver; with one, it cannot use a simulated array. The errors
    differ, but both pass through its code, which the errors of our own kernels never do.
    """
    frames = traceback.walk_tb(error.__traceback__)
    modules = (f"{frame.f_globals.get('__name__')}." for frame, _ in frames)
    return any(module.startswith("numba.cuda.") for module in modules)


class NumbaKernel:
    """A `@cuda.jit` function, which is compiled anew for each set of argument types."""

    module = None

    def __init__(self, dispatcher: Any, defines: Defines | None = None) -> None:
        if not isinstance(getattr(dispatcher, "py_func", None), Function):
            raise InputError("from_numba takes a function decorated with `@cuda.jit`.")
        if not choice.is_clang():
            nvrtc.version()
        self.dispatcher, self._defines = dispatcher, dict(defines or {})
        functions = with_callees(dispatcher.py_func)
        for name in set(self._defines).difference(*map(outer_variables, functions)):
            raise CompileError(f"The kernel uses no constant `{name}`, so there is nothing to set.")
        self.function = frozen(dispatcher.py_func, self._defines)
        options = getattr(dispatcher, "targetoptions", {})
        self.options = {
            key: options[key] for key in ("fastmath", "launch_bounds") if options.get(key)
        }
        self.name: str = self.function.__name__
        self.source = "".join(linecache.getlines(self.function.__code__.co_filename))
        self.fingerprint = fingerprints.of_numba(self.function, self.options)
        self._names = list(inspect.signature(self.function).parameters)
        self._programs: dict[tuple[Any, ...], NumbaProgram] = {}
        self._variants: dict[str, NumbaKernel] = {}
        self._latest: NumbaProgram | None = None

    def program_for(self, args: Sequence[Any] | None) -> Program:
        if args is None:
            if self._latest is None:
                raise LaunchError(
                    f"Launch `{self.name}` once first: its arguments settle its types."
                )
            return self._latest
        if len(args) != len(self._names):
            raise LaunchError(
                f"`{self.name}` takes {counted(len(self._names), 'argument')} "
                f"({', '.join(self._names)}), and was given {len(args)}."
            )
        kinds = tuple(_kind(name, arg) for name, arg in zip(self._names, args, strict=True))
        if kinds not in self._programs:
            self._programs[kinds] = NumbaProgram(self, self._names, kinds)
        self._latest = self._programs[kinds]
        return self._latest

    def with_defines(self, defines: Defines) -> "NumbaKernel":
        key = repr(sorted(defines.items()))
        if key not in self._variants:
            self._variants[key] = NumbaKernel(self.dispatcher, {**self._defines, **defines})
        return self._variants[key]


def _is_made_of_numbers(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return all(_is_made_of_numbers(dtype[name].base) for name in dtype.names)
    return dtype.kind in "biuf"


def _kind(name: str, arg: Any) -> ArgumentType:
    """An argument's element type and its number of axes, as Numba would see them."""
    if hasattr(arg, "dtype"):
        dtype, axes = np.dtype(arg.dtype), len(arg.shape)
        if not _is_made_of_numbers(dtype) or (dtype.names and not axes):
            raise LaunchError(
                f"`{name}` is {'an array' if axes else 'one value'} of {dtype}. A Numba kernel "
                "takes NumPy's integers, floats and booleans, and arrays of them or of records "
                "of them."
            )
        return dtype.newbyteorder("="), axes
    for python_type, code in ((bool, "bool"), (int, "int64"), (float, "float64")):
        if isinstance(arg, python_type):
            return np.dtype(code), 0
    raise LaunchError(
        f"`{name}` must be a number or an array of numbers, not {type(arg).__name__}."
    )


class NumbaProgram:
    """A Numba kernel for one set of argument types."""

    language = "numba"
    needs = TURING
    arms = ()

    def __init__(
        self, kernel: NumbaKernel, names: Sequence[str], kinds: Sequence[ArgumentType]
    ) -> None:
        self.name, self.source, self.fingerprint = kernel.name, kernel.source, kernel.fingerprint
        self.parameters = tuple(
            Parameter(name, None if dtype.names else dtype, is_array=axes > 0, axes=axes)
            for name, (dtype, axes) in zip(names, kinds, strict=True)
        )
        self._kernel, self._kinds = kernel, kinds
        self._ptx: dict[bool, Ptx] = {}

    @property
    def module(self) -> "NumbaProgram":
        """Numba compiles each kernel alone."""
        return self

    @property
    def variables(self) -> dict[str, Global]:
        return {}

    def on(self, arch: int) -> Program:
        return self

    def image(self, arch: int) -> bytes:
        choice.require_machine_code()
        return self.cubin(arch).image

    def text(self) -> str:
        return self.ptx().text

    def recording_key(self, checking: bool) -> str:
        types = [(dtype.name, axes) for dtype, axes in self._kinds]
        return recorded.key_of_ptx(self.fingerprint, types, checking)

    def _recorded(self, checking: bool) -> Ptx:
        ptx = recorded.ptx(self.recording_key(checking), self._kernel.function)
        if not self._ptx:
            aside(
                f"Numba cannot compile for a GPU here. `{self.name}` runs from a recording of "
                f"the PTX that {recorded.contents()['tools']['numba']} made of it."
            )
        return ptx

    def _built(self, checking: bool) -> Ptx:
        with Progress(f"Compiling {self.name}"):
            return build(self._kernel.function, self._kinds, self._kernel.options, checking)

    def ptx(self, checking: bool = False) -> Ptx:
        if checking not in self._ptx:
            self._ptx[checking] = (self._recorded if choice.is_clang() else self._built)(checking)
        return self._ptx[checking]

    @functools.cached_property
    def debug_info(self) -> DebugInfo:
        """A checking build that also marks each line and each assignment."""
        if choice.is_clang():
            return DebugInfo(self.ptx(checking=True))
        function, options = self._kernel.function, self._kernel.options
        marker = StepMarker(function)
        with Progress(f"Compiling {self.name}"):
            return marker.debug_info(build(function, self._kinds, options, True, marker))

    def cubin(self, arch: int) -> Cubin:
        ptx = self.ptx()
        if choice.is_clang():
            return Cubin(b"", ptx.entry, assembler.report(ptx.text))
        image, log = nvrtc.assemble(ptx.text, arch)
        return Cubin(image, ptx.entry, log)
