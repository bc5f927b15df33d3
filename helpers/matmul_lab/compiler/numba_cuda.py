"""The front end for Numba's `@cuda.jit` functions."""

import ast
import contextlib
import dis
import inspect
import linecache
import re
import textwrap
import types
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import numpy.typing as npt

from ..errors import CompileError, InputError, LaunchError
from . import numba_marks, nvrtc
from .architectures import TURING
from .program import (
    PORTABLE_ARCH,
    Cubin,
    Defines,
    Global,
    Parameter,
    Program,
    Ptx,
    Variable,
    digest,
)

Function = types.FunctionType


def _surroundings(function: Function) -> dict[str, Any]:
    """The global and enclosing variables that a function mentions."""
    found = inspect.getclosurevars(function)
    loaded = {
        each.argval for each in dis.get_instructions(function) if each.opname == "LOAD_GLOBAL"
    }
    # `getclosurevars` also takes an attribute, such as the x of `threadIdx.x`, for a global.
    return {name: v for name, v in found.globals.items() if name in loaded} | dict(found.nonlocals)


def _frozen(function: Function, defines: Defines) -> Function:
    """A copy that keeps today's values of its constants, with copies of its device functions.

    Numba remembers a compiled device function, so two builds must not share one.
    """
    from numba import cuda

    values = {name: defines.get(name, value) for name, value in _surroundings(function).items()}
    for name, value in values.items():
        if hasattr(value, "py_func") and value.py_func is not function:
            values[name] = cuda.jit(device=True, lineinfo=True)(_frozen(value.py_func, defines))
    cells = tuple(types.CellType(values[name]) for name in function.__code__.co_freevars)
    return Function(
        function.__code__,
        {**function.__globals__, **values},
        function.__name__,
        function.__defaults__,
        cells,
    )


def _spelling(function: Function) -> Iterator[str]:
    """The function apart from comments and spacing, and then all that it depends on."""
    try:
        tree: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        body = tree.body[1:] if ast.get_docstring(tree) else tree.body
        yield from (re.sub(r"[\s()]", "", ast.unparse(node)) for node in (tree.args, *body))
        yield str([type(node).__name__ for part in body for node in ast.walk(part)])
    except OSError:  # typed at a prompt that keeps no source
        yield repr((function.__code__.co_code, function.__code__.co_consts))
    for name, value in sorted(_surroundings(function).items()):
        if hasattr(value, "py_func"):
            if value.py_func.__code__ is not function.__code__:
                yield from _spelling(value.py_func)
        elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
            yield f"{name}={np.asarray(value).tolist()}"


def _names(function: Function) -> set[str]:
    values = _surroundings(function)
    inner = [v.py_func for v in values.values() if hasattr(v, "py_func")]
    return set(values).union(*(_names(f) for f in inner if f.__code__ is not function.__code__))


@contextlib.contextmanager
def _pretending(arch: int) -> Iterator[None]:
    """Numba asks the GPU what to compile a device function for; answer in its place."""
    gpu = types.SimpleNamespace(compute_capability=divmod(arch, 10))
    with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: gpu):
        yield


def _compile_error(error: Exception, function: Function) -> CompileError:
    """Numba's report, cut down to the cause and the line."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines()]
    useful = [line for line in lines if line and not line.startswith("Failed in")]
    cause = " ".join(useful[:2]) if useful[0].endswith(":") else useful[0]
    place = re.search(r'File "[^"]*", line (\d+)', text)
    number = int(place[1]) if place else function.__code__.co_firstlineno
    if missing := getattr(error, "name", None):  # a misspelt attribute comes with no place
        steps = (step for step in dis.get_instructions(function) if step.argval == missing)
        number = next((step.positions.lineno or number for step in steps if step.positions), number)
    code = linecache.getline(function.__code__.co_filename, number).strip()
    return CompileError(f"line {number}: {cause}\n{number:>5} | {code}")


class NumbaKernel:
    """A `@cuda.jit` function, which is compiled anew for each set of argument types."""

    def __init__(self, dispatcher: Any, defines: Defines | None = None) -> None:
        if not isinstance(getattr(dispatcher, "py_func", None), Function):
            raise InputError("from_numba takes a function decorated with `@cuda.jit`.")
        nvrtc.version()
        self._dispatcher, self._defines = dispatcher, dict(defines or {})
        for name in set(self._defines) - _names(dispatcher.py_func):
            raise CompileError(f"The kernel uses no constant `{name}`, so there is nothing to set.")
        self.function = _frozen(dispatcher.py_func, self._defines)
        options = getattr(dispatcher, "targetoptions", {})
        self.options = {
            key: options[key] for key in ("fastmath", "launch_bounds") if options.get(key)
        }
        self.name: str = self.function.__name__
        self.source = "".join(linecache.getlines(self.function.__code__.co_filename))
        self.fingerprint = digest(*_spelling(self.function), self.options)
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
                f"`{self.name}` takes {len(self._names)} arguments ({', '.join(self._names)}), "
                f"and was given {len(args)}."
            )
        kinds = tuple(_kind(name, arg) for name, arg in zip(self._names, args, strict=True))
        if kinds not in self._programs:
            self._programs[kinds] = NumbaProgram(self, self._names, kinds)
        self._latest = self._programs[kinds]
        return self._latest

    def with_defines(self, defines: Defines) -> "NumbaKernel":
        key = repr(sorted(defines.items()))
        if key not in self._variants:
            self._variants[key] = NumbaKernel(self._dispatcher, {**self._defines, **defines})
        return self._variants[key]


def _kind(name: str, arg: Any) -> tuple[np.dtype[Any], int]:
    """An argument's element type and its number of axes, as Numba would see them."""
    if hasattr(arg, "dtype") and np.dtype(arg.dtype).kind in "biuf":
        return np.dtype(arg.dtype).newbyteorder("="), len(arg.shape)
    for python_type, dtype in ((bool, "bool"), (int, "int64"), (float, "float64")):
        if isinstance(arg, python_type):
            return np.dtype(dtype), 0
    raise LaunchError(
        f"`{name}` must be a number or an array of numbers, not {type(arg).__name__}."
    )


class NumbaProgram:
    """A Numba kernel for one set of argument types."""

    language = "numba"
    needs = TURING

    def __init__(
        self, kernel: NumbaKernel, names: Sequence[str], kinds: Sequence[tuple[np.dtype[Any], int]]
    ) -> None:
        self.name, self.source, self.fingerprint = kernel.name, kernel.source, kernel.fingerprint
        self.parameters = tuple(
            Parameter(name, dtype, is_array=axes > 0, with_shape=axes > 0)
            for name, (dtype, axes) in zip(names, kinds, strict=True)
        )
        self.storage: dict[str, npt.NDArray[np.uint8]] = {}
        self._kernel, self._kinds = kernel, kinds
        self._ptx: dict[bool, Ptx] = {}

    @property
    def module(self) -> "NumbaProgram":
        """Numba compiles each kernel alone."""
        return self

    @property
    def variables(self) -> dict[str, Global]:
        return {}

    def image(self, arch: int) -> bytes:
        return self.cubin(arch).image

    def text(self) -> str:
        return self.ptx().text

    def _compile(self) -> tuple[str, str]:
        import numba
        from numba import cuda
        from numba.core.errors import NumbaError

        signature = tuple(
            numba.types.Array(numba.from_dtype(dtype), axes, "C")
            if axes
            else numba.from_dtype(dtype)
            for dtype, axes in self._kinds
        )
        function = _frozen(self._kernel.function, {})
        try:
            with _pretending(PORTABLE_ARCH):
                text, _ = cuda.compile_ptx(
                    function, signature, cc=divmod(PORTABLE_ARCH, 10), lineinfo=True,
                    **self._kernel.options,
                )  # fmt: skip
        except (NumbaError, TypeError, AttributeError) as error:
            raise _compile_error(error, function) from None
        return text, re.findall(r"\.entry\s+([\w$]+)", text)[0]

    def ptx(self, checking: bool = False) -> Ptx:
        if checking not in self._ptx:
            variables: list[Variable] = []
            with numba_marks.marking(variables) if checking else contextlib.nullcontext():
                text, entry = self._compile()
            file = self._kernel.function.__code__.co_filename
            self._ptx[checking] = Ptx(text, entry, file, tuple(variables))
        return self._ptx[checking]

    def cubin(self, arch: int) -> Cubin:
        ptx = self.ptx()
        image, log = nvrtc.assemble(ptx.text, arch)
        return Cubin(image, ptx.entry, log)
