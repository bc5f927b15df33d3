"""Build the host's half of a program: preprocess each file, rewrite it, compile it, and link.

An object carries its own source, from which the runtime compiles the device's half.
"""

import copy
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..compiler import cache, messages, standard
from ..compiler import defines as defining
from ..compiler.headers import Joined, included_name
from ..compiler.lexer import blank, edited
from ..compiler.toolchain import FILE
from ..errors import CompileError, Unsupported
from . import lacking
from .compilers import HEADERS, Compiler
from .rewriting import TAG, Mends, Preprocessed, Unwritable, host_half
from .sources import Place, Sources, Unit

# Headers whose contents every program has already.
_IMPLIED = re.compile(
    r"cuda_(runtime(_api)?|profiler_api|device_runtime_api)\.h|(crt/)?(device|math)_functions\.h"
    r"|device_(launch_parameters|atomic_functions|types)\.h|(vector|driver|builtin|library)_\w+\.h"
    r"|sm_\d+_\w+\.h|(nvtx3/)?nvToolsExt\w*\.h|cub/.*"
)
_OTHER_NAMES = {"mma.h": "cuda_fp16.h", "cublas.h": "cublas_v2.h", "cublasLt.h": "cublas_v2.h"}
_LIBRARY_HEADERS = re.compile(r"(cu(blas|rand|fft|sparse|solver|dnn)\w*\.h|thrust/.*|nccl\.h)")
_USES_CUDA = re.compile(r"\b(cuda|cublas|__(global|device|host)__|dim3|vector_types|thrust)")
_MACRO_INCLUDE = re.compile(r"#\s*include\s+\w|__has_include")
_SPACED_NAME = re.compile(r'#\s*include\s*[<"]( |\S+ +[>"])')
_BARE_RETURN = re.compile(r"return-statement with no value|non-void \w+ .*should return a value")
_ERROR = re.compile(r"^([^:\n]+):(\d+):(?:\d+:)? +(?:(?:fatal )?error: (.*)|.*)", re.M)
_UNDEFINED = re.compile(r"undefined (?:reference to `(.*)'|symbol: (.*))")
_PLAINER = {  # the compiler's words for mistakes whose cause it cannot know
    r"(threadIdx|blockIdx|blockDim|gridDim|__syncthreads|atomic\w+)' was not declared"
    r"|undeclared identifier '(threadIdx|blockIdx|blockDim|gridDim|__syncthreads|atomic\w+)'": (
        "Only device code has that. Mark this function `__global__` or `__device__`."
    ),
    r"'cuda[A-Z]\w+' (does not name|was not declared)|(identifier|type name) 'cuda[A-Z]": (
        "If that is spelt as CUDA spells it, it is a part of the runtime API that Matmul Lab lacks."
    ),
    r"macro .\w+. passed \d+ arguments|too many arguments provided to function-like": (
        "If that is a launch, it returns nothing to check. Check cudaGetLastError() after it."
    ),
    r"No such file|file not found": "A header of your own must be beside the file, or in a folder "
    "that is given with -I.",
}


def _stand_in(header: str) -> str | None:
    """What takes the place of an `#include`; None if it stays."""
    if header in _OTHER_NAMES:
        return f'#include "{_OTHER_NAMES[header]}"'
    if header.startswith(("cuda/", "cuda_awbarrier")):
        return '#include "device_library.h"'
    if (HEADERS / header).is_file() and not _IMPLIED.fullmatch(header):
        return None
    tests = (_IMPLIED.fullmatch, _LIBRARY_HEADERS.fullmatch, standard.is_for_device)
    return "" if any(test(header) for test in tests) else None


def _joined(unit: Unit, defines: Mapping[str, str]) -> str:
    """The text for the preprocessor."""
    files, unplaced = defining.apply(unit.files, unit.defines)
    joined, edits = Joined(files), []
    for token in joined.tokens:
        if token.is_directive and (header := included_name(token)):
            if (new := _stand_in(header)) is None and _SPACED_NAME.match(token.text):
                new = f"#include <{header}>"
            if new is not None:
                edits.append((token.start, token.end, new + blank(token.text)))
        elif token.text.startswith("#line ") and token.text.endswith(f'"{FILE}"'):
            edits.append((token.start, token.end, token.text.replace(FILE, unit.name)))
    unmentioned = {name: value for name, value in defines.items() if name not in unit.defines}
    opening = [f"#define {n} {defining.as_macro(v)}" for n, v in (unmentioned | unplaced).items()]
    prelude = ['#include "cuda_runtime.h"'] if _uses_cuda(unit) else []
    prelude += ["#define __CUDACC__"] if unit.language == "cu" else []
    # NDEBUG and its kin must come before the standard headers, and a name such as N must not.
    count = len(unmentioned)
    reserved = re.findall(r"^#\w+ (?:NDEBUG|_[A-Z_]).*", files.prelude, re.M)
    lines = [*reserved, *opening[:count], *prelude, *opening[count:]]
    return "\n".join([*lines, edited(joined.text, edits)])


def _uses_cuda(unit: Unit) -> bool:
    """Plain C++ is left as it is, since it may have its own `min` or `float3`."""
    is_mentioned = any(map(_USES_CUDA.search, unit.files.texts.values()))
    return unit.language == "cu" or (unit.language == "c++" and is_mentioned)


def _enrolment(unit: Unit) -> str:
    """Code that gives this file's source to the runtime, if there is one, before `main` starts."""
    linkage = "" if unit.language == "c" else 'extern "C"'
    literal = json.dumps(unit.packed).replace("?", r"\?")  # with no trigraphs
    return (
        f'\n# 1 "<enrolment>"\n{linkage} __attribute__((weak)) void __lab_enrol(const char*);\n'
        "__attribute__((constructor(102))) static void __lab_enrol_this(void) "
        f"{{ if (__lab_enrol) __lab_enrol({literal}); }}\n"
    )


def _stamps(paths: Iterable[str]) -> dict[str, int]:
    """When each of these files was last changed, if it is still there."""
    return {path: os.stat(path).st_mtime_ns for path in paths if os.path.isfile(path)}


class Object(NamedTuple):
    content: bytes
    has_kernels: bool


class Builder:
    def __init__(self, sources: Sources, compiler: Compiler, folder: Path) -> None:
        self._sources, self._compiler, self._folder = sources, compiler, folder

    def _refusal(self, errors: list[tuple[Place, str]]) -> CompileError:
        sources = self._sources
        # Messages leave out the name FILE, which a file of the program may happen to have.
        labels = {name: name for name in sources.texts} | {FILE: f"./{FILE}", sources.main: FILE}
        found = [messages.Diagnostic(labels[p.file], p.line, True, text) for p, text in errors]
        said = messages.explain(found, {labels[name]: t for name, t in sources.texts.items()})
        hints = (hint for sign, hint in _PLAINER.items() if re.search(sign, errors[0][1]))
        return CompileError("\n".join([said, *hints]))

    def _errors(self, log: str) -> Iterator[tuple[Place, str]]:
        """An error inside a library's template is put where the program used that."""
        lines = [(Place(m[1], int(m[2])), m[3]) for m in _ERROR.finditer(log)]
        for index, (_, text) in enumerate(lines):
            # GCC tells how it came to a template before the error, and clang after it.
            nearby = lines[index:] if self._compiler.is_clang else lines[index::-1]
            own = (place for place, _ in nearby if place.file in self._sources.texts)
            if text and "__lab_enrol" not in text and (place := next(own, None)):
                yield place, text.replace("__lab_free", "cudaFree").replace(", __lab::Here", "")

    def _compile(self, arguments: list[str]) -> None:
        is_done, log = self._compiler.run(arguments, self._folder)
        if not is_done:
            raise self._failure(log)

    def _failure(self, log: str) -> CompileError:
        errors = list(self._errors(log))
        return self._refusal(errors) if errors else CompileError(self._link_error(log))

    @staticmethod
    def _link_error(log: str) -> str:
        names = list(dict.fromkeys(a or b for a, b in _UNDEFINED.findall(log)))
        if "main" in names:
            return "There is no `main` here. For kernels alone, use %%cuda or lab.compile."
        if theirs := [name for name in names if re.match(r"(__)?cu(da|blas)[A-Z]", name)]:
            return (
                f"An object that calls `{theirs[0]}` was built with NVIDIA's own headers. Build "
                "every file that calls CUDA with `matmul-lab nvcc`."
            )
        if names:
            return (
                f"The program uses {', '.join(f'`{name}`' for name in names[:4])}, which is "
                "declared but never defined. If that is in another file, give that file too."
            )
        return log.strip()[:2000]

    def _preprocessed(
        self, unit: Unit, defines: Mapping[str, str], flags: list[str]
    ) -> Preprocessed:
        name = "unit.c" if unit.language == "c" else "unit.cpp"
        (self._folder / name).write_text(_joined(unit, defines), encoding="utf-8")
        folders = [f"-I{HEADERS}", *(f"-idirafter{folder}" for folder in unit.folders)]
        self._compile([*flags, *folders, "-E", name, "-o", "unit.txt"])
        text = (self._folder / "unit.txt").read_text(encoding="utf-8", errors="replace")
        return Preprocessed(text.replace(str(self._folder), "."), self._sources.texts)

    def _compiled(self, unit: Unit, code: Preprocessed, flags: list[str]) -> Object:
        """The compiler is asked again for as long as its errors show something to mend."""
        # For a file named `.ii`, Zig leaves out options, such as which macOS it is for.
        name = "half.cpp" if self._compiler.is_clang else "half.ii"
        name, mends = "half.c" if unit.language == "c" else name, Mends()
        while True:
            try:
                half = host_half(code, unit.key, mends) if _uses_cuda(unit) else code.text
            except Unwritable as error:
                raise self._refusal([(error.place, str(error))]) from None
            (self._folder / name).write_text(half + _enrolment(unit), encoding="utf-8")
            is_done, log = self._compiler.run([*flags, "-c", name, "-o", "half.o"], self._folder)
            if is_done:
                return Object((self._folder / "half.o").read_bytes(), f"struct {TAG}" in half)
            tried, words = copy.deepcopy(mends), {token.text for token in code.tokens}
            for place, text in self._errors(log):
                lacks = lacking.named_in(text, words)
                if unmended := [what for name, what in lacks.items() if name in tried.lacks]:
                    where = self._sources.where(place)
                    raise Unsupported(f"{where}: {lacking.refusal(unmended[0])}")
                mends.lacks |= lacks
                mends.bare_returns |= {place} if _BARE_RETURN.search(text) else set()
            if mends == tried:
                raise self._failure(log)

    def object(self, unit: Unit, defines: Mapping[str, str], more: Sequence[str] = ()) -> Object:
        """It comes from the cache, unless it, a header or an option has changed."""
        compiler, is_c = self._compiler, unit.language == "c"
        flags = ["-x", "c"] if is_c else ["-std=c++17"]
        flags += [*compiler.options, *(f for f in more if not (is_c and f.startswith("-std")))]
        # The unit holds all of its own headers, wherever they lie, unless a macro names one.
        has_unseen = any(map(_MACRO_INCLUDE.search, unit.files.texts.values()))
        folders = list(map(str, unit.folders)) if has_unseen else []
        key = cache.key_of("object", compiler.identity, flags, folders, defines, unit.packed)
        if stored := cache.read(key):
            facts, _, content = stored.partition(b"\n")
            stamps, has_kernels = json.loads(facts)
            if stamps == _stamps(stamps):
                return Object(content, has_kernels)
        code = self._preprocessed(unit, defines, flags)
        stamps = _stamps(filter(os.path.isabs, code.files))  # of headers that are not its own
        made = self._compiled(unit, code, flags)
        cache.write(key, json.dumps([stamps, made.has_kernels]).encode() + b"\n" + made.content)
        return made

    def _files(self, parts: Sequence[bytes | Path]) -> Iterator[str]:
        for number, part in enumerate(parts):
            if isinstance(part, bytes):
                (self._folder / f"unit{number}.o").write_bytes(part)
            yield f"unit{number}.o" if isinstance(part, bytes) else str(part)

    def link(
        self, parts: Sequence[bytes | Path], flags: Sequence[str] = (), is_shared: bool = False
    ) -> bytes:
        """`parts` are objects' contents, and the paths of objects and libraries."""
        files = self._files(parts if is_shared else [self._compiler.client, *parts])
        folders = {p.parent for p in parts if isinstance(p, Path) and ".so" in p.suffixes}
        flags = [*flags, *(f"-Wl,-rpath,{f}" for f in folders), *["-shared"] * is_shared]
        self._compile([*files, *flags, *self._compiler.link_options, "-o", "linked"])
        return (self._folder / "linked").read_bytes()

    def archive(self, parts: Sequence[bytes | Path]) -> bytes:
        command = ["ar", "rcs", "archive.a", *self._files(parts)]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        if done.returncode:
            raise CompileError(done.stderr.strip())
        return (self._folder / "archive.a").read_bytes()


def build(sources: Sources, defines: Mapping[str, str], compiler: Compiler, folder: Path) -> bytes:
    """The linked program. `folder` is for scratch files."""
    builder = Builder(sources, compiler, folder)
    objects = [builder.object(unit, defines).content for unit in sources.units.values()]
    if sources.built:  # which may change at any time
        return builder.link([*objects, *sources.built])
    key = cache.key_of("program", compiler.identity, [content.hex() for content in objects])
    if not (linked := cache.read(key)):
        cache.write(key, linked := builder.link(objects))
    return linked
