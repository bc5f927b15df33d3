"""The front end for CUDA C++: a module for each compilation, and its kernels."""

import contextlib
import copy
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import CompileError, LaunchError
from . import choice, dwarf, headers, identity, messages, overloads, signature
from . import defines as defining
from .architectures import AMPERE, HOPPER, TURING, Architecture, named, newer_than
from .declarations import Kind
from .fingerprints import digest
from .program import Cubin, Defines, Definition, Global, Program, Ptx
from .templates import Instance, Specialization
from .toolchain import FILE, Build, Output
from .translation import Translation

Variants = dict[frozenset[tuple[str, str]], "CudaModule"]

_BFLOAT16 = {"__nv_bfloat16", "__nv_bfloat162", "nv_bfloat16", "nv_bfloat162"}
_ASYNCHRONOUS_COPY = {"memcpy_async", "__pipeline_memcpy_async"}
_MOST_NAMED = 3  # host functions, in the note that they were not run


class _LacksValue(CompileError, LaunchError):
    """A template was launched before each of its parameters had a value."""


def compile_module(source: str, defines: Defines, path: Path | None = None) -> "CudaModule":
    """A new module for a source. `path` is the file that it came from, if any."""
    return CudaModule(headers.gather(source, path), defining.spell_all(defines), {})


class CudaModule:
    """One source with one set of defines, compiled. Its kernels share its variables."""

    def __init__(
        self,
        original: headers.Files,
        defines: dict[str, str],
        family: Variants,
        wanted: Sequence[Specialization] | None = None,
        oldest: Architecture = TURING,
    ) -> None:
        """A whole program says which kernels are `wanted`. Otherwise all are.

        It may also know of the `oldest` GPU that is meant.
        """
        self._original, self._defines, self._family = original, defines, family
        self.files, unplaced = defining.apply(original, defines)
        self.translation = Translation(
            self.files, defines, unplaced, choice.toolchain(), wanted, oldest
        )
        self.code = self.translation.code
        if not self.code.instances and wanted is None:
            raise CompileError(self._no_kernel())
        self._builds: dict[tuple[Build, str], Output] = {}
        self._constants: dict[tuple[str, ...], dict[str, int]] = {}
        self.kernels = self._kernels()
        family.setdefault(frozenset(defines.items()), self)

    @property
    def recipe(self) -> tuple[headers.Files, dict[str, str]]:
        """The texts and the defines from which another process can compile the same module."""
        return self._original, self._defines

    def _no_kernel(self) -> str:
        message = (
            "There is no kernel here. A kernel starts with `__global__ void`, "
            "with two underscores on each side of `global`."
        )
        if declared := [d for d in self.code.outline.declarations if "__global__" in d.words]:
            names = ", ".join(name for declaration in declared for name in declaration.names)
            message = f"There is no kernel with a body here, only the declaration of {names}."
        elif "__global__" in (token.text for token in self.code.outline.joined.tokens):
            message = "There is no kernel here but in an arm of an `#if` that is not compiled."
        if unknown := self.code.outline.unknown_headers:
            message += "\n" + messages.left_out(unknown, self.files.has_folder)
        return message

    def _kernels(self) -> dict[str, Definition]:
        """The kernels by name. Where namespaces share a name, each has its full name as well."""
        groups: dict[tuple[str, str], list[CudaKernel]] = {}
        for instance in self.code.instances:
            key = (instance.declaration.scope, instance.name)
            groups.setdefault(key, []).append(CudaKernel(self, instance))
        names = [name for _, name in groups]
        found: dict[str, Definition] = {}
        for (scope, name), group in groups.items():
            ready = [kernel for kernel in group if not kernel.instance.lacking] or group[:1]
            kernel: Definition = overloads.Overloads(ready, group[0]) if ready[1:] else ready[0]
            if not scope or ("", name) not in groups:
                found[name] = kernel
            if names.count(name) > 1:
                found[scope + name] = kernel
        return found

    @property
    def needs(self) -> Architecture:
        return self.translation.needs

    @functools.cached_property
    def entries(self) -> dict[int, dwarf.Entry]:
        """The compiler's description of what the source declares."""
        return dwarf.entries_of(self.translation.output.ptx)

    @functools.cached_property
    def variables(self) -> dict[str, Global]:
        return signature.variables(self.entries, self.translation.output.ptx, self.code.variables())

    @property
    def warnings(self) -> str:
        """The compiler's warnings about the device code."""
        found = messages.diagnostics(self.translation.output.log, self.files.texts)
        return messages.explain([d for d in found if d.file in self.files.own], self.files.texts)

    @property
    def notes(self) -> str:
        """What was left out of the compilation, and so is not checked."""
        outline, lines = self.code.outline, []
        functions = [d for d in outline.host if d.kind is Kind.HOST_FUNCTION]
        own = dict.fromkeys(d.names[0] for d in functions if outline.place(d.span[0])[0] == FILE)
        if names := [f"{name}()" for name in sorted(own, key=lambda name: name != "main")]:
            listed = ", ".join(names[:_MOST_NAMED] + (["..."] if names[_MOST_NAMED:] else []))
            lines.append(f"Only the kernels were compiled. The host code was not run: {listed}")
            if "main" in own:
                lines[-1] += ". To run it, use %%cuda_program or lab.run."
        kept = {name for declaration in self.code.kept for name in declaration.names}
        for declaration, (error, *_) in self.translation.turned_down.items():
            has_stand_in = declaration.kind is Kind.SHARED and kept.intersection(declaration.names)
            if declaration.kind is Kind.DEVICE or has_stand_in:
                place, name = messages.where(error.file, error.line), ", ".join(declaration.names)
                lines.append(f"{place}: `{name}` was left out, since {error.message}")
        return "\n".join(lines)

    def build(self, build: Build, arch: str) -> Output:
        if (build, arch) not in self._builds:
            self._builds[build, arch] = self.translation.build(build, arch)
        return self._builds[build, arch]

    @functools.cached_property
    def simulated(self) -> Architecture:
        """What the simulator's PTX is for. A T4's has plain copies, which hide a missing wait."""
        if self.needs != TURING or not _ASYNCHRONOUS_COPY & self.code.words:
            return self.needs
        ptx = self.build(Build.OPTIMISED, str(AMPERE)).ptx
        return AMPERE if "cp.async" in ptx else TURING

    @functools.cached_property
    def arms(self) -> list[Architecture]:
        """Each newer architecture that compiles other code than those before it do.

        The course's headers are tested on their own, so only the source's own `#if`s count.
        """
        if not any("__CUDA_ARCH" in text for text in self.files.own.values()):
            return []
        texts = {self.translation.live_text(str(self.simulated)): self.simulated}
        for arch in newer_than(self.simulated):
            with contextlib.suppress(CompileError):  # it has an `#error`, or is new to the compiler
                texts.setdefault(self.translation.live_text(str(arch)), arch)
        return list(texts.values())[1:]

    def build_for(self, build: Build, arch: int) -> Output:
        try:
            return self.build(build, f"{arch}{self.needs.suffix}")
        except CompileError:
            if arch < HOPPER.number or self.needs.suffix:
                raise
        # `#if __CUDA_ARCH__ >= 900` can hide instructions that only this architecture has.
        return self.build(build, f"{arch}a")

    def image(self, arch: int) -> bytes:
        choice.require_machine_code()
        return self.build_for(Build.MACHINE, arch).cubin

    def text(self) -> str:
        return self.build(Build.OPTIMISED, str(self.needs)).ptx

    def constants(self, names: Iterable[str]) -> dict[str, int]:
        """The values of those of these names that are macros or constants, as whole numbers."""
        wanted = tuple(names)
        if wanted not in self._constants:
            self._constants[wanted] = self.translation.evaluate(wanted)
        return self._constants[wanted]

    def with_defines(self, defines: Defines) -> "CudaModule":
        """The module for other values. Launchers ask at every launch, so it is made only once."""
        merged = self._defines | defining.spell_all(defines)
        key = frozenset(merged.items())
        if key not in self._family:
            CudaModule(self._original, merged, self._family)
        return self._family[key]

    @functools.cached_property
    def _identity(self) -> str:
        return identity.of_module(self.code, self.translation.macros)

    def fingerprint(self, instance: Instance) -> str:
        """A name for a kernel that changes with its code, and not with comments or spacing."""
        return digest(self._identity, instance.spelling)


class CudaKernel:
    """One `__global__` function: both a Definition and its only Program."""

    language = "cuda"

    def __init__(self, module: CudaModule, instance: Instance) -> None:
        self.module, self.instance, self.name = module, instance, instance.name
        self._file = module.code.outline.place(instance.declaration.span[-1])[0]
        self.source = module.files.texts[self._file]
        self.fingerprint = module.fingerprint(instance)
        self._ptx: dict[bool, Ptx] = {}
        self._arm: Architecture | None = None  # whose code it has, if not the oldest GPU's
        self._variants: dict[Architecture | None, CudaKernel] = {None: self}
        output = module.translation.output
        self.parameters = (
            ()
            if instance.lacking
            else signature.parameters(module.entries, output.ptx, self._symbol(output))
        )

    @property
    def needs(self) -> Architecture:
        return self.module.needs

    @property
    def arms(self) -> list[Architecture]:
        return self.module.arms

    def on(self, arch: int) -> Program:
        arm = next((arm for arm in reversed(self.arms) if arm.number <= arch), None)
        # For an older GPU, NVIDIA's header spells out each bfloat16 instruction as a long routine.
        if arch > self.module.simulated.number and _BFLOAT16 & self.module.code.words:
            arm = named(arch, "")
        if arm not in self._variants:
            variant = self._variants[arm] = copy.copy(self)
            variant._arm, variant._ptx = arm, {}
        return self._variants[arm]

    def _symbol(self, output: Output) -> str:
        return output.symbols[self.module.code.expressions.index(self.instance.expression)]

    def ptx(self, checking: bool = False) -> Ptx:
        if checking not in self._ptx:
            style = Build.CHECKING if checking else Build.OPTIMISED
            output = self.module.build_for(style, (self._arm or self.module.simulated).number)
            names = dwarf.read(output.ptx) if checking else ((), {})
            self._ptx[checking] = Ptx(
                output.ptx, self._symbol(output), self._file, *names, self.source
            )
        return self._ptx[checking]

    def cubin(self, arch: int) -> Cubin:
        output = self.module.build_for(Build.MACHINE, arch)
        return Cubin(output.cubin, self._symbol(output), output.log)

    def program_for(self, args: Sequence[Any] | None) -> Program:
        if lacking := self.instance.lacking:
            names = " and ".join(f"`{parameter.name}`" for parameter in lacking)
            example = ", ".join(f"{parameter.name}={parameter.example}" for parameter in lacking)
            raise _LacksValue(
                f"`{self.name}` is a template, and {names} {'have' if lacking[1:] else 'has'} no "
                f"value. Choose with `{self.name}.with_defines({example})`, and launch that."
            )
        return self

    def with_defines(self, defines: Defines) -> Definition:
        kernels = self.module.with_defines(defines).kernels
        found = kernels.get(self.instance.declaration.scope + self.name) or kernels.get(self.name)
        if found is None:
            raise CompileError(f"With these defines, the source has no kernel `{self.name}`.")
        return found
