"""Get a source through the compiler, letting it say what is host code and which GPU is needed.

A type, a constant or a member function has no mark that says whose it is. Those that device code
seems to use are offered to the compiler, and any that it turns down are left out of the next try.
If the kernels did need one, they fail in their turn, and the first complaint is the one reported.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..errors import CompileError
from . import choice, messages, nvrtc, standard, toolchain
from .architectures import AMPERE, TURING, Architecture, next_to_try
from .declarations import Declaration, Kind
from .defines import as_macro
from .device_code import DeviceCode, Rejections, words_of
from .headers import NEXT_ARM, OPENS_ARM, Files, Joined
from .lexer import directive, without_dollars
from .messages import Diagnostic
from .outline import Outline
from .preprocessor import PreprocessorError, preprocess
from .syntax import BracketError
from .templates import Specialization
from .toolchain import Build, Job, Output, Toolchain

_MOST_TRIES = 24
_FAILED_ASSERTION = "static assertion failed"
_AMBIGUOUS = re.compile(r'more than one instance of overloaded function "(?:\w+::)*(\w+)"')


def _directives(defines: Mapping[str, str]) -> str:
    return "".join(f"#define {name} {as_macro(value)}\n" for name, value in sorted(defines.items()))


def _standard_macros_tested_in(joined: Joined) -> str:
    """The definitions that the `#if`s of a text would have had from the standard headers."""
    lines = [directive(token) for token in joined.tokens if token.is_directive]
    conditions = (line for line in lines if line.name in (*OPENS_ARM, *NEXT_ARM))
    tested = {token.text for line in conditions for token in line.arguments}
    own = {token.text for line in lines if line.name == "define" for token in line.arguments[:1]}
    return standard.macros(tested - own)


def _mentions(said: str, name: str) -> bool:
    """Whether messages have a name, as a word or inside a symbol such as `_ZN4Grid4sizeEv`."""
    return f"{len(name)}{name}" in said or name in re.findall(r"\w+", said)


class Translation:
    """A source that is known to compile. Making one raises CompileError if it does not."""

    def __init__(
        self,
        files: Files,
        defines: Mapping[str, str],
        unplaced: Mapping[str, str],
        by: Toolchain,
        wanted: Sequence[Specialization] | None = None,
        oldest: Architecture = TURING,
    ) -> None:
        self.files, self._defines, self._toolchain, self._wanted = files, defines, by, wanted
        texts = {label: without_dollars(t) if "$" in t else t for label, t in files.texts.items()}
        self._joined = Joined(replace(files, texts=texts))
        self._tested_macros = _standard_macros_tested_in(self._joined)
        self._outlines: dict[str, Outline] = {}
        self._rejections = Rejections()
        self.turned_down: dict[Declaration, list[Diagnostic]] = {}
        self.macros = _directives(unplaced)
        if unplaced:
            self._spare_template_parameters(unplaced)
        self.needs, self.code, self.output = self._settle(oldest)

    def _spare_template_parameters(self, unplaced: Mapping[str, str]) -> None:
        """Make no macro of a define that names a kernel's template parameter."""
        self.macros = ""
        outline = self._outline(str(TURING))
        kernels = (d for d in outline.declarations if d.kind is Kind.KERNEL)
        names = {p.name for kernel in kernels for p in outline.templates.parameters(kernel) or ()}
        self.macros = _directives({n: value for n, value in unplaced.items() if n not in names})
        if self.macros:
            self._outlines.clear()

    def run(self, text: str, build: Build, arch: str, expressions: tuple[str, ...] = ()) -> Output:
        return toolchain.run(self._toolchain, Job(text, build, arch, expressions))

    @property
    def _depends_on_arch(self) -> bool:
        return "__CUDA_ARCH" in self._joined.text

    @property
    def _opening(self) -> str:
        """The directives that come before the source."""
        return self._tested_macros + self.macros

    def _outline(self, arch: str) -> Outline:
        arch = arch if self._depends_on_arch else str(TURING)
        if arch not in self._outlines:
            run = functools.partial(self.run, build=Build.OPTIMISED, arch=arch)
            try:
                code = preprocess(self._joined, self._opening, run)
                self._outlines[arch] = Outline(self._joined, code, self._toolchain)
            except PreprocessorError as error:
                found = self._errors(str(error))
                raise CompileError(messages.explain(found, self.files.texts) or error) from None
            except BracketError as error:
                found = [Diagnostic(*self._joined.place(error.token.start), True, str(error))]
                raise CompileError(messages.explain(found, self.files.texts)) from None
        return self._outlines[arch]

    def live_text(self, arch: str) -> tuple[str, ...]:
        """The tokens and directives that one architecture compiles."""
        code = self._outline(arch).code
        words = tuple(token.text for token in (*code.tokens, *code.directives))
        return (*words, arch) if any("__CUDA_ARCH" in t.text for t in code.tokens) else words

    def _code_for(self, arch: str) -> DeviceCode:
        return DeviceCode(self._outline(arch), self._defines, self._rejections, wanted=self._wanted)

    def _errors(self, log: str) -> list[Diagnostic]:
        return [found for found in messages.diagnostics(log, self.files.texts) if found.is_error]

    def build(self, build: Build, arch: str) -> Output:
        """The device code, compiled. The output has a symbol for each of `code.expressions`."""
        code = self._code_for(arch)
        text = code.text(self._opening, marked=build is Build.CHECKING)
        output = self.run(text, build, arch, self.code.expressions)
        if not output.ok:
            raise self._refusal(code, output.log)
        return output

    def evaluate(self, names: Sequence[str]) -> dict[str, int]:
        """The values of those of these names that the source defines, as whole numbers."""
        outline = self.code.outline
        shared = (d for d in outline.declarations if d.kind is Kind.SHARED and not d.scope)
        defined = set(outline.code.macros).union(*(d.names for d in shared))
        asked = [name for name in names if name in defined]
        code = DeviceCode(outline, self._defines, self._rejections, only=asked)
        questions = (f"__device__ long long __lab_value_{name} = ({name});\n" for name in asked)
        text = "\n".join([code.text(self._opening), '#line 1 "<constants>"', *questions])
        output = self.run(text, Build.OPTIMISED, str(self.needs)) if asked else Output(True, "")
        if not output.ok:
            said = "; ".join(error.message for error in self._errors(output.log))
            raise CompileError(f"Each of {', '.join(asked)} must be a whole number: {said}")
        values = dict(re.findall(r"__lab_value_(\w+) = (-?\d+);", output.ptx))
        return {name: int(values.get(name, 0)) for name in asked}  # PTX leaves a zero unsaid

    def _try(self, code: DeviceCode, arch: Architecture) -> Output:
        text = code.text(self._opening)
        output = self.run(text, Build.QUERY, str(arch), code.expressions)
        if output.ok or self._errors(output.log):
            return output
        # The assembler may have refused code that is never run, and that optimising removes.
        optimised = self.run(text, Build.MACHINE, str(arch), code.expressions)
        if not optimised.ok:
            return optimised
        return self.run(text, Build.CHECKING, str(arch), code.expressions)

    def _settle(self, oldest: Architecture) -> tuple[Architecture, DeviceCode, Output]:
        arch, first_log = oldest, None
        for _ in range(_MOST_TRIES):
            code = self._code_for(str(arch))
            if not code.instances and self._depends_on_arch and arch == TURING:
                arch = AMPERE
                continue
            output = self._try(code, arch)
            if output.ok:
                return arch, code, output
            errors = self._errors(output.log)
            if newer := next_to_try(arch, output.log, self._depends_on_arch):
                arch, first_log = newer, first_log or output.log
            elif (rejections := self._revised(code, errors)) != self._rejections:
                self._rejections = rejections
            else:
                break
        # If no GPU will do, the oldest one's complaint is the plainest.
        is_hopeless = not errors or next_to_try(oldest, output.log, self._depends_on_arch)
        raise self._refusal(code, first_log if first_log and is_hopeless else output.log)

    def _suspects(self, code: DeviceCode, error: Diagnostic) -> Iterator[Declaration]:
        """What could be left out at the line of an error, starting with what matters least."""
        outline, used = code.outline, code.used_by(code.instances)

        def has_error(declaration: Declaration) -> bool:
            (file, first), span = outline.place(declaration.span[0]), declaration.span
            last = outline.joined.place(outline.tokens[span[-1]].end - 1)[1]
            return file == error.file and first <= error.line <= last

        here = [d for d in outline.declarations if d in code.kept and has_error(d)]
        if _FAILED_ASSERTION in error.message and any("static_assert" in d.words for d in here):
            return
        yield from (d for d in here if d.kind is Kind.CONTEXT)
        yield from (d for d in here if d.kind is Kind.SHARED and d not in used)
        # With nothing missing, a fault is a fault. nvcc declares the runtime's API unasked.
        if outline.left_out or outline.host or '"cuda' in error.message:
            methods = (method for d in here for method in d.methods if has_error(method))
            yield from (m for m in methods if m.kind not in (Kind.DEVICE, Kind.KERNEL))
            yield from (d for d in here if d.kind is Kind.SHARED)
            if error.is_about_a_name:
                yield from (d for d in here if d.kind is Kind.DEVICE and d not in used)

    def _revised(self, code: DeviceCode, errors: Sequence[Diagnostic]) -> Rejections:
        """The rejections, with those added that these errors amount to."""
        old = new = self._rejections
        declared = {name for declaration in code.kept for name in declaration.names}
        guesses = {instance.expression for instance in code.instances if instance.is_guess}
        given = [f'"{word}"' for word in words_of(self._defines.values())]
        mistyped = {e.expression for e in errors if any(word in e.message for word in given)}
        for error in errors:
            if (call := _AMBIGUOUS.match(error.message)) and call[1] not in declared:
                new = replace(new, ambiguous=new.ambiguous | {call[1]})
                if call[1] not in old.ambiguous:
                    continue
            if error.expression in guesses - mistyped:
                new = replace(new, expressions=new.expressions | {error.expression})
            suspects = (d for d in self._suspects(code, error) if d.key not in old.declarations)
            if suspect := next(suspects, None):
                self.turned_down.setdefault(suspect, []).append(error)
                # A method stays declared, so that no call to it can quietly reach another.
                if suspect not in code.kept and suspect.body and suspect.key not in old.bodies:
                    new = replace(new, bodies=new.bodies | {suspect.key})
                else:
                    new = replace(new, declarations=new.declarations | {suspect.key})
        is_same_code = (new.declarations, new.bodies) == (old.declarations, old.bodies)
        return new if is_same_code else replace(new, expressions=old.expressions)

    def _refusal(self, code: DeviceCode, log: str) -> CompileError:
        """The error to show for a failed compilation."""
        errors, outline = self._errors(log), code.outline
        said = " ".join(error.message for error in errors) or log
        for declaration, complaints in reversed(self.turned_down.items()):
            if any(_mentions(said, name) for name in declaration.names):
                errors = complaints + errors
                said += " ".join(complaint.message for complaint in complaints)
        if not errors:
            return CompileError(messages.explain_assembler(log))
        own = [error for error in errors if not error.expression] or errors[:1]
        host_names = {name for declaration in outline.host for name in declaration.names}
        parts = [messages.explain(own, self.files.texts, host_names)]
        if outline.unknown_headers and any(error.is_about_a_name for error in own):
            unknown = outline.unknown_headers
            if choice.is_clang() and (theirs := list(filter(standard.is_for_device, unknown))):
                parts.append(messages.only_nvidias(theirs))
            elif "curand_kernel.h" in unknown:
                parts.append(messages.no_curand(nvrtc.version()[0]))
            else:
                parts.append(messages.left_out(unknown, self.files.has_folder))
        return CompileError("\n".join(parts))
