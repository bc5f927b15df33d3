"""The front end for CUDA C++."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from ..errors import CompileError
from . import cuda_marks, dwarf, headers, messages, nvrtc, signature, toolchain
from .architectures import HOPPER_ONLY, TURING, Architecture, next_to_try
from .fingerprints import digest, of_cpp, tokens
from .outline import KernelOutline, outline, tidy, without_comments
from .program import Cubin, Defines, Global, Parameter, Program, Ptx
from .toolchain import FILE, Build, Job, Output

_LONGEST_SOURCE = 500_000  # characters

# What kernels commonly take from the host's headers, which NVRTC does not have.
_PRELUDE = """
typedef signed char int8_t; typedef short int16_t; typedef int int32_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef long long int64_t; typedef unsigned long long uint64_t;
typedef size_t uintptr_t; typedef unsigned uint;
"""
_CONSTANTS = {
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "4294967295u",
    "FLT_MAX": "3.402823466e+38f",
    "FLT_MIN": "1.175494351e-38f",
    "FLT_EPSILON": "1.192092896e-7f",
    "DBL_MAX": "1.7976931348623158e+308",
    "INFINITY": "__int_as_float(0x7f800000)",
    "NAN": "__int_as_float(0x7fffffff)",
    "M_PI": "3.14159265358979323846",
}


def _prelude(code: str) -> str:
    """The standard names that `code` uses and does not define."""
    words = set(re.findall(r"\w+", code))
    own = set(re.findall(r"(?:#\s*define|using|typedef[^;]*?)\s+(\w+)\s*(?=[;=]|\s\S)", code))
    wanted = words - own
    types = [t for t in re.findall(r"typedef[^;]*;", _PRELUDE) if t[:-1].split()[-1] in wanted]
    constants = [f"#define {name} {text}" for name, text in _CONSTANTS.items() if name in wanted]
    return "\n".join(types + constants)


def _spell(value: object) -> str:
    """A Python value as C++ text."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\n" in text:
        raise CompileError(f"The value of a define must be one line, not {text!r}.")
    return text


def _redefine(source: str, name: str, value: str) -> tuple[str, bool]:
    """Give the source's own `#define` or top-level constant a new value, if it has one."""
    macro = rf"^[ \t]*#[ \t]*define[ \t]+{name}\b(?!\()(.*?)[ \t]*$"
    constant = rf"^(?:static +)?const(?:expr)?\b[^;(){{}}\n]*?\b{name}\s*=([^;,\n]*)"
    found = list(re.finditer(f"{macro}|{constant}", without_comments(source), re.M))
    for match in reversed(found):
        start, end = match.span(match.lastindex or 0)
        source = f"{source[:start]} {value}{source[end:]}"
    return source, bool(found)


class Unit:
    """One source with one set of defines, and the kernels in it."""

    def __init__(self, source: str, defines: Defines) -> None:
        if len(source) > _LONGEST_SOURCE:
            raise CompileError(f"The source is longer than {_LONGEST_SOURCE:,} characters.")
        self.original, self.defines = tidy(source), dict(defines)
        self.source, unplaced = self.original, {}
        for name, value in defines.items():
            if not name.isidentifier() or name not in tokens(self.original):
                raise CompileError(f"The source does not use `{name}`, so there is nothing to set.")
            self.source, placed = _redefine(self.source, name, _spell(value))
            if not placed:
                unplaced[name] = _spell(value)
        self._headers = headers.included_by(self.source)
        self._outline = outline(self.source, self._headers)
        templated = {name for k in self._outline.kernels for name, _ in k.template or ()}
        macros = "".join(
            f"\n#define {n} {v}" for n, v in sorted(unplaced.items()) if n not in templated
        )
        included = "\n".join(self._headers.values())
        prelude = _prelude(f"{included}\n{self._outline.text}{macros}")
        self._head = f'{prelude}{macros}\n#line 1 "{FILE}"\n'
        self.identity = of_cpp(macros, self._outline.essence, included)
        self._builds: dict[tuple[str, ...], Output] = {}
        self._lowest, self._probed = self._lowest_for(self._with_probes(), TURING)
        self.kernels = self._describe()
        self.warnings = messages.explain(self._probed.log, self.source, "warning")

    def _run(self, text: str, build: Build, arch: str, expressions: Sequence[str]) -> Output:
        job = Job(text, build, arch, tuple(expressions), self._headers)
        return toolchain.run(nvrtc.Nvrtc(), job)

    def _lowest_for(
        self, text: str, arch: Architecture, expressions: Sequence[str] = ()
    ) -> tuple[Architecture, Output]:
        """Compile for `arch`, and for newer ones as long as that is what the errors ask for."""
        output = self._run(text, Build.QUERY, str(arch), expressions)
        newer = None if output.ok else next_to_try(arch, output.log)
        return self._lowest_for(text, newer, expressions) if newer else (arch, output)

    @functools.cached_property
    def needs(self) -> Architecture:
        """The lowest architecture for which the source compiles."""
        if self._probed.ptx.count(".entry ") >= len(self.kernels):
            return self._lowest
        # A template has no code, and so no needs, until it is asked for by name.
        expressions = [kernel.expression for kernel in self.kernels.values()]
        return self._lowest_for(self._head + self._outline.text, self._lowest, expressions)[0]

    @property
    def variables(self) -> dict[str, Global]:
        return {}

    def image(self, arch: int) -> bytes:
        return next(iter(self.kernels.values())).cubin(arch).image

    def text(self) -> str:
        return next(iter(self.kernels.values())).ptx().text

    def _instance(self, kernel: KernelOutline) -> str:
        """The kernel's name, with template arguments from the defines, a launch or the defaults."""
        if kernel.template is None:
            return kernel.name
        used = re.search(
            rf"\b{kernel.name}\s*<([^<>;]+)>\s*(<<<|\()", without_comments(self.source)
        )
        given = used[1].split(",") if used else []
        arguments = []
        for i, (name, default) in enumerate(kernel.template):
            argument = _spell(
                self.defines.get(name, given[i].strip() if i < len(given) else default)
            )
            if not argument:
                raise CompileError(
                    f"`{kernel.name}` is a template, and `{name}` has no value. Give it a default, "
                    f"as in `template <int {name} = 16>`, and choose others with `with_defines`."
                )
            arguments.append(argument)
        return f"{kernel.name}<{', '.join(arguments)}>"

    def _with_probes(self) -> str:
        """The source with a probe after each kernel, to learn its parameter types."""
        text = self._outline.text
        for number, kernel in reversed(list(enumerate(self._outline.kernels))):
            line = signature.probe(number, self._instance(kernel))
            text = text[: kernel.end] + line + text[kernel.end :]
        return signature.PRELUDE + self._head + text

    def _describe(self) -> dict[str, "CudaKernel"]:
        found, output = self._outline.kernels, self._probed
        if not output.ok:
            self.build(Build.QUERY, str(self._lowest), ())  # raises if the fault is not the probes'
            raise CompileError("Two kernels share a name. Give each `__global__` function its own.")
        kernels = {
            k.name: CudaKernel(self, k.name, k.scope + self._instance(k), parameters)
            for number, k in enumerate(found)
            if (parameters := signature.read(output.ptx, number, k.parameters)) is not None
        }
        if not kernels:
            raise CompileError(
                "There is no kernel here. A kernel starts with `__global__ void`, "
                "with two underscores on each side of `global`."
            )
        return kernels

    def build(self, build: Build, arch: str, expressions: Sequence[str] | None = None) -> Output:
        """The whole source, compiled."""
        options = (build, arch)
        if options not in self._builds:
            if expressions is None:
                expressions = [kernel.expression for kernel in self.kernels.values()]
            text = self._head + self._outline.text
            if build is Build.CHECKING:
                text = cuda_marks.PRELUDE + self._head + cuda_marks.marked(self._outline)
            output = self._run(text, build, arch, expressions)
            if not output.ok:
                hosts = self._outline.host_names
                raise CompileError(messages.explain(output.log, self.source, "error", hosts))
            self._builds[options] = output
        return self._builds[options]


class CudaKernel:
    """One `__global__` function: both a Definition and its only Program."""

    language = "cuda"

    def __init__(
        self, unit: Unit, name: str, expression: str, parameters: tuple[Parameter, ...]
    ) -> None:
        self.name, self.expression, self.parameters = name, expression, parameters
        self.source = unit.source
        self.fingerprint = digest(unit.identity, expression)
        self.module = unit
        self._ptx: dict[bool, Ptx] = {}

    @property
    def needs(self) -> Architecture:
        return self.module.needs

    def _symbol(self, output: Output) -> str:
        return output.symbols[list(self.module.kernels).index(self.name)]

    def ptx(self, checking: bool = False) -> Ptx:
        if checking not in self._ptx:
            style = Build.CHECKING if checking else Build.OPTIMISED
            output = self.module.build(style, str(self.needs))
            names = dwarf.read(output.ptx) if checking else ((), {})
            self._ptx[checking] = Ptx(output.ptx, self._symbol(output), FILE, *names)
        return self._ptx[checking]

    def cubin(self, arch: int) -> Cubin:
        try:
            output = self.module.build(Build.MACHINE, f"{arch}{self.needs.suffix}")
        except CompileError:
            if not HOPPER_ONLY.runs_on(arch):
                raise
            # `#if __CUDA_ARCH__ >= 900` can hide such instructions from the older architectures.
            output = self.module.build(Build.MACHINE, str(HOPPER_ONLY))
        return Cubin(output.cubin, self._symbol(output), output.log)

    def program_for(self, args: Sequence[Any] | None) -> Program:
        return self

    def with_defines(self, defines: Defines) -> "CudaKernel":
        merged = {name: _spell(value) for name, value in {**self.module.defines, **defines}.items()}
        return _cached_unit(self.module.original, tuple(merged.items())).kernels[self.name]


@functools.lru_cache(maxsize=256)
def _cached_unit(source: str, defines: tuple[tuple[str, str], ...]) -> Unit:
    """Launchers call `with_defines` on every launch, so it must compile only the first time."""
    return Unit(source, dict(defines))
