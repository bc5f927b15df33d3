"""The front end for PTX text, which a person or another compiler has written."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import CompileError, InputError, Unsupported
from . import choice, nvrtc
from .architectures import TURING, Architecture, named
from .clang import assembler
from .fingerprints import digest
from .program import Cubin, Defines, Global, Parameter, Program, Ptx

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.S)
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?[^{;]*\{")
_PARAMETER = re.compile(r"\.(?P<kind>[bsuf])(?P<bits>\d+)\b.*\s(?P<name>[\w$]+)\s*$", re.S)
_PLACE = re.compile(r"\.(?:loc|file)\s[^\n]*")
_INSTRUCTION = re.compile(r"(?m)^[ \t]*(?=[{\w$@][^\n]*;)")
_INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.S)
_FRAME = re.compile(r"mov\.[bu](32|64)\s+%SPL,\s*([\w$]+);(.*?^\})", re.S | re.M)
_LOCAL_ACCESS = re.compile(r"((?:@\S+\s+)?(?:ld|st)\.local[^;\[]*\[)\s*(%\w+)([^;]*;)")
_LOCAL_TO_GENERIC = re.compile(r"(cvta\.local\.u64\s+%\w+,\s*)(%\w+)(;)")
_FILE = "kernel.ptx"


def _without_comments(text: str) -> str:
    """Every line keeps its number."""
    return _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def _with_own_lines(code: str) -> str:
    """The code with a `.loc` before each instruction, so that a fault names a line of the PTX."""
    lines = _PLACE.sub("", re.split(r"\.section\b", code)[0]).split("\n")
    marked = (_INSTRUCTION.sub(f".loc 1 {n} 0\n", line) for n, line in enumerate(lines, start=1))
    return "\n".join([*marked, f'.file 1 "{_FILE}"'])


def _is_long(register: str) -> bool:
    return not re.fullmatch(r"%r\d+", register)


def _with_long_pointers(text: str) -> str:
    """Triton's pointers to local memory have 32 bits, and the simulator's have 64.

    So they become offsets into the function's frame, whose address is added at each use.
    """

    def widened(function: re.Match[str]) -> str:
        bits, frame, body = function.groups()
        if bits == "64" and all(_is_long(access[2]) for access in _LOCAL_ACCESS.finditer(body)):
            return function[0]

        def use(found: re.Match[str]) -> str:
            before, pointer, after = found.groups()
            return (
                f"{{ .reg .b64 %frame; mov.u64 %frame, {frame}; .reg .b64 %offset; "
                f"{'mov.u64' if _is_long(pointer) and bits == '64' else 'cvt.u64.u32'} %offset, "
                f"{pointer}; add.u64 %frame, %frame, %offset; {before}%frame{after} }}"
            )

        return f"mov.b{bits} %SPL, 0;" + _LOCAL_TO_GENERIC.sub(use, _LOCAL_ACCESS.sub(use, body))

    return _FRAME.sub(widened, text)


class PtxModule:
    """PTX that is ready to be assembled. `simulated` is the same code, for the simulator."""

    def __init__(self, text: str, has_source: bool) -> None:
        """With no other source, a fault names a line of the PTX itself."""
        self._text, code = text, _with_long_pointers(text)
        if has_source:  # LLVM counts each line of an `asm` as one more line of the source
            self.simulated = _INLINE_ASM.sub(lambda asm: _PLACE.sub("", asm[0]), code)
        else:
            self.simulated = _with_own_lines(_without_comments(code))
        self.language = "triton" if "global_smem[]" in text or has_source else "cuda"
        target = re.search(r"^\s*\.target\s+sm_(\d+)(a?)", text, re.M)
        self.needs = named(int(target[1]), target[2]) if target else TURING
        self.assembled = functools.cache(self._assemble)

    @property
    def variables(self) -> dict[str, Global]:
        return {}

    def _assemble(self, arch: int) -> tuple[bytes, str]:
        if choice.is_clang():
            return b"", assembler.report(self._text)
        return nvrtc.assemble(self._text, arch)

    def image(self, arch: int) -> bytes:
        choice.require_machine_code()
        return self.assembled(arch)[0]

    def text(self) -> str:
        return self._text


class PtxProgram:
    """One `.entry` with settled parameters: both a Definition and its only Program."""

    arms = ()

    def __init__(
        self,
        module: PtxModule,
        name: str,
        parameters: Sequence[Parameter],
        source: str,
        file: str = _FILE,
    ) -> None:
        """Lines are those of `source`, which the PTX's `.file` directive calls `file`."""
        self.module, self.name, self.parameters = module, name, tuple(parameters)
        self.source, self.language = source, module.language
        self.fingerprint = digest(name, *_PLACE.sub("", _without_comments(module.text())).split())
        # There is only the one build, but a device loads it twice: to run it, and to check it.
        self._ptx = {checking: Ptx(module.simulated, name, file) for checking in (False, True)}

    @property
    def needs(self) -> Architecture:
        return self.module.needs

    def on(self, arch: int) -> Program:
        return self

    def ptx(self, checking: bool = False) -> Ptx:
        return self._ptx[checking]

    def cubin(self, arch: int) -> Cubin:
        image, log = self.module.assembled(arch)
        return Cubin(image, self.name, log)

    def program_for(self, args: Sequence[Any] | None) -> Program:
        return self

    def with_defines(self, defines: Defines) -> "PtxProgram":
        raise InputError(f"`{self.name}` is already compiled to PTX, so it has nothing to set.")


def _parameter(kernel: str, declaration: str, arg: Any) -> Parameter:
    """PTX gives a parameter's width. Only the argument tells a pointer from an integer."""
    if not (found := _PARAMETER.search(declaration)):
        raise Unsupported(
            f"`{kernel}` takes `{' '.join(declaration.split())}`, a struct whose fields PTX does "
            "not describe. Load its CUDA source instead."
        )
    name, kind, size = found["name"], found["kind"], int(found["bits"]) // 8
    is_number = isinstance(arg, int | float | np.generic)
    if size == 8 and kind != "f" and (".ptr" in declaration or not is_number):
        return Parameter(name, None, is_array=True)
    if kind == "f" or (kind == "b" and size > 1 and isinstance(arg, float | np.floating)):
        return Parameter(name, np.dtype(f"f{size}"), is_array=False)
    is_signed = kind == "s" or not is_number or arg < 1 << 8 * size - 1  # C's int is `.u32` too
    return Parameter(name, np.dtype(f"{'i' if is_signed else 'u'}{size}"), is_array=False)


class PtxKernel:
    """An `.entry` of a PTX file. Its arguments settle what its parameters are."""

    def __init__(self, module: PtxModule, name: str, declarations: str) -> None:
        self.module, self.name, self.source = module, name, module.text()
        self._declarations = [part for part in declarations.split(",") if part.strip()]
        self._programs: dict[tuple[Parameter, ...], PtxProgram] = {}
        self._latest: PtxProgram | None = None
        self.fingerprint = PtxProgram(module, name, (), self.source).fingerprint

    def program_for(self, args: Sequence[Any] | None) -> PtxProgram:
        if args is None and self._latest:
            return self._latest
        given = [*(args or ()), *[None] * len(self._declarations)]
        pairs = zip(self._declarations, given, strict=False)
        parameters = tuple(_parameter(self.name, *pair) for pair in pairs)
        if parameters not in self._programs:
            self._programs[parameters] = PtxProgram(self.module, self.name, parameters, self.source)
        self._latest = self._programs[parameters]
        return self._latest

    def with_defines(self, defines: Defines) -> PtxProgram:
        return self.program_for(None).with_defines(defines)


class PtxFile:
    """The kernels of a file of PTX. NVIDIA's assembler checks it first, where there is one."""

    warnings = notes = ""

    def __init__(self, text: str) -> None:
        if not (entries := _ENTRY.findall(_without_comments(text := text.rstrip("\0")))):
            raise CompileError("There is no kernel here. In PTX, a kernel starts with `.entry`.")
        module = PtxModule(text, has_source=False)
        module.assembled(module.needs.number)
        self.kernels = {name: PtxKernel(module, name, listed) for name, listed in entries}
