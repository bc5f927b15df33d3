"""`matmul-lab nvcc`: take nvcc's arguments, and write objects, libraries and executables."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from . import programs
from .compiler.cuda_cpp import CudaModule
from .errors import CompileError, InputError, Unsupported
from .files import user_path, write_atomically
from .host import executables, sources
from .host.build import Builder
from .host.compilers import compiler
from .host.sources import Sources, Unit

_VERSION = "nvcc: Matmul Lab's stand-in for NVIDIA's compiler driver\n"
_VERSION += "Cuda compilation tools, release 13.0"  # as `host/cpp/cuda_runtime.h` has it
# Accepted, with no effect. Device code is compiled when it is run, for the device that is there.
_IGNORED = (
    "-g --debug -G --device-debug -lineinfo --generate-line-info -w --disable-warnings -m64 -pg "
    "-use_fast_math --use_fast_math -res-usage --resource-usage -v --verbose -keep --keep -link "
    "-expt-relaxed-constexpr --expt-relaxed-constexpr -extended-lambda --extended-lambda -MP "
    "-expt-extended-lambda --expt-extended-lambda -Wno-deprecated-gpu-targets -src-in-ptx "
    "-allow-unsupported-compiler --allow-unsupported-compiler -forward-unknown-to-host-compiler "
    "--forward-unknown-to-host-compiler --source-in-ptx --extra-device-vectorization -restrict"
)
_IGNORED_WITH_VALUE = (
    "-arch --gpu-architecture -code --gpu-code -gencode --generate-code -ccbin --compiler-bindir "
    "-Xptxas --ptxas-options -Xcudafe -Xnvlink -Xfatbin -maxrregcount --maxrregcount -t --threads "
    "-rdc --relocatable-device-code -cudart --cudart -default-stream --default-stream -Werror "
    "-fmad --fmad -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt -m --machine "
    "-diag-suppress --diag-suppress"
)
_LACKING = "-E --preprocess -cubin --cubin -fatbin --fatbin -cuda --cuda -optix-ir --optix-ir"
_FOR_THE_HOST = re.compile(r"-(W|f(?!atbin)|m(arch|tune|avx|sse|fma)|pthread|pedantic|ggdb).*")
_NVIDIAS_LIBRARIES = re.compile(
    r"cu(da|dart|dadevrt|blas|blasLt|rand|fft|sparse|solver|dnn|libos)(_static)?|nvToolsExt|nccl"
)
_SYSTEM_HEADERS = ("/usr/include", "/usr/local/include", "/opt/homebrew/include")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"nvcc: {message}.")


def _parser() -> _Parser:
    parser = _Parser(prog="matmul-lab nvcc", allow_abbrev=False, description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="sources, objects and libraries")
    add("-o", "--output-file", dest="output", metavar="FILE")
    for goal, what, *names in (
        ("object", "write an object for each source", "-c", "--compile", "-dc", "--device-c"),
        ("ptx", "write each source's PTX", "-ptx", "--ptx"),
        ("rule", "write make's rule for each source", "-M", "-MM"),
        ("shared", "write a shared library", "-shared", "--shared"),
        ("archive", "write a static library", "-lib", "--lib"),
        ("device link", "write an empty object", "-dlink", "--device-link"),
    ):
        add(*names, dest="goal", action="store_const", const=goal, help=what)
    for dest, *names in (
        ("include", "-I", "--include-path"),
        ("system", "-isystem", "--system-include"),
        ("defines", "-D", "--define-macro"),
        ("undefines", "-U", "--undefine-macro"),
        ("libraries", "-l", "--library"),
        ("folders", "-L", "--library-path"),
        ("host", "-Xcompiler", "--compiler-options"),
        ("linker", "-Xlinker", "--linker-options"),
    ):
        add(*names, dest=dest, action="append", default=[])
    add("-O", "--optimize", dest="level", default="0", help="for the host's code")
    add("-std", "--std", default="c++17", help="C++17 stands in for older standards")
    add("-x", "--x", dest="language", choices=("c", "c++", "cu"))
    add("-MD", "-MMD", dest="writes_rule", action="store_true", help="write make's rule too")
    add("-MF", dest="rule_file", metavar="FILE")
    add("-MT", dest="rule_target", metavar="TARGET")
    add("-run", "--run", action="store_true", help="run the program once it is built")
    add("-V", "--version", action="version", version=_VERSION)
    add("--seconds", type=float, default=programs.SECONDS, help="the limit on the host code's time")
    add(*_IGNORED.split(), dest="ignored", action="store_true", help=argparse.SUPPRESS)
    add(*_IGNORED_WITH_VALUE.split(), dest="ignored", help=argparse.SUPPRESS)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    return parser


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """Join each option to its value first, since a value such as `-fPIC` looks like an option."""
    takes_anything = {"-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options"}
    takes_anything |= {*_IGNORED_WITH_VALUE.split()}
    known, joined, rest = {*_IGNORED.split(), *takes_anything}, [], iter(words)
    for word in rest:
        if word in _LACKING.split():
            raise Unsupported(f"nvcc's option {word} is not available here.")
        if word.partition("=")[0] not in known and _FOR_THE_HOST.fullmatch(word):
            joined.append(f"-Xlinker={word[4:]}" if word[:4] == "-Wl," else f"-Xcompiler={word}")
        elif word in takes_anything:
            joined.append(f"{word}={next(rest, '')}")
        else:  # `-lm` is a library, and no abbreviation of another option
            is_short = word not in known and re.fullmatch(r"-l(?!ib$)[^=]+", word)
            joined.append(f"--library={word[2:]}" if is_short else word)
    return _parser().parse_intermixed_args(joined)


def _listed(values: Sequence[str]) -> list[str]:
    """nvcc takes several values in one, between commas."""
    return [item for value in values for item in value.split(",") if item]


def _write(path: Path, content: bytes, is_program: bool = False) -> None:
    if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
        path.write_bytes(content)
        return
    write_atomically(path, content, overwrite=True)
    if is_program:
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it


class _Driver:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._scratch = options, scratch
        self._host = [word for item in _listed(options.host) for word in shlex.split(item)]
        # NVIDIA's own headers are replaced, and the system's are not read as the program's own.
        folders = [user_path(folder).resolve() for folder in _listed(options.include)]
        folders = [f for f in folders if f.is_dir() and not (f / "cuda_runtime.h").exists()]
        system = [f for f in folders if any(map(f.is_relative_to, _SYSTEM_HEADERS))]
        self._include = [folder for folder in folders if folder not in system]
        system += [user_path(folder).resolve() for folder in _listed(options.system)]
        flags = [f"-O{options.level}", *(f"-idirafter{folder}" for folder in system)]
        flags += [f"-std={options.std}"] if re.search(r"\+\+2", options.std) else []
        # OpenMP has one thread here, as `host/cpp/omp.h` tells the program.
        self._flags = flags + [flag for flag in self._host if flag != "-fopenmp"]

    def _unit(self, path: Path) -> Unit:
        """Unlike those of `lab.run`, these macros do not override the source's own."""
        unit, options = sources.unit_of(path, {}, self._include), self._options
        macros = (text.partition("=") for text in options.defines)
        lines = [f"#define {name} {value if sign else 1}\n" for name, sign, value in macros]
        lines += [f"#undef {name}\n" for name in _listed(options.undefines)]
        unit = replace(unit, files=replace(unit.files, prelude="".join(lines)))
        return replace(unit, language=options.language or unit.language)

    @staticmethod
    def _device_half(unit: Unit) -> CudaModule:
        try:
            return CudaModule(unit.files, {}, {})
        except CompileError as error:
            raise CompileError(f"In {unit.name}, {error}") from None

    def _object(self, path: Path) -> bytes:
        unit = self._unit(path)
        made = Builder(Sources([unit], main=""), compiler(), self._scratch).object(
            unit, {}, self._flags
        )
        if made.has_kernels:  # so that a mistake in one stops the build, and not the run
            self._device_half(unit)
        return made.content

    def _rule(self, path: Path, target: Path) -> bytes:
        """What make needs to know of a source's own headers."""
        _, *labels = self._unit(path).files.own
        needed = [path, *(path.parent / label for label in labels)]
        names = [re.sub(r"([ #])", r"\\\1", str(n)) for n in (target, *filter(Path.exists, needed))]
        rules = [f"{self._options.rule_target or names[0]}: {' '.join(names[1:])}"]
        return os.fsencode("\n".join([*rules, *(f"{name}:" for name in names[2:]), ""]))

    def _translate(self, path: Path) -> None:
        """Write one source's own output."""
        options = self._options
        target = Path(path.name).with_suffix(".ptx" if options.goal == "ptx" else ".o")
        if options.goal == "rule":
            if not (name := options.rule_file or options.output):
                sys.stdout.buffer.write(self._rule(path, target))
                return
            target, content = user_path(name), self._rule(path, target)
        elif options.goal == "ptx":
            content = self._device_half(self._unit(path)).text().encode()
        else:
            content = self._object(path)
        target = user_path(options.output or target)
        _write(target, content)
        if options.writes_rule:
            rule_file = user_path(options.rule_file or target.with_suffix(".d"))
            _write(rule_file, self._rule(path, target))

    def _linked(self, paths: Sequence[Path]) -> bytes:
        options = self._options
        parts = [p.absolute() if sources.is_built(p) else self._object(p) for p in paths]
        builder = Builder(Sources([], main=""), compiler(), self._scratch)
        if options.goal == "archive":
            return builder.archive(parts)
        folders = [user_path(folder).absolute() for folder in _listed(options.folders)]
        flags = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
        flags += [
            f"-l{n}" for n in _listed(options.libraries) if not _NVIDIAS_LIBRARIES.fullmatch(n)
        ]
        flags += [f"-Wl,{word}" for item in options.linker for word in shlex.split(item)]
        return builder.link(parts, [*flags, *self._host], is_shared=options.goal == "shared")

    def run(self) -> int:
        options, paths = self._options, list(map(user_path, self._options.files))
        if not paths:
            raise InputError("nvcc: no input files.")
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"There is no file {missing[0]}.")
        output = user_path(options.output or ("a.a" if options.goal == "archive" else "a.out"))
        if output.exists() and any(map(output.samefile, paths)):
            raise InputError(f"nvcc: {output} is an input, and the output would overwrite it.")
        if options.goal in ("object", "ptx", "rule"):
            if options.output and len(paths := [p for p in paths if not sources.is_built(p)]) > 1:
                raise InputError("nvcc: -o names one file, but each source would have its own.")
            for path in paths:
                self._translate(path)
        elif options.goal == "device link":  # each object already holds all of its device code
            (empty := self._scratch / "device_link.c").touch()
            output = output if options.output else Path("a_dlink.o")
            _write(output, self._object(empty))
        elif options.goal:
            _write(output, self._linked(paths))
        else:
            programs.require_seconds(options.seconds)
            _write(output, executables.pack(self._linked(paths), options.seconds), is_program=True)
            return subprocess.run([output.absolute()]).returncode if options.run else 0
        return 0


def main(words: Sequence[str]) -> int:
    options = _parse(words)
    with tempfile.TemporaryDirectory(prefix="matmul-lab-") as scratch:
        return _Driver(options, Path(scratch)).run()
