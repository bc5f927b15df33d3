"""Build the host's half of a program: preprocess each file, rewrite it, compile it, and link."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..compiler import cache, messages, standard
from ..compiler import defines as defining
from ..compiler.headers import Joined, included_name
from ..compiler.lexer import blank, edited
from ..compiler.toolchain import FILE
from ..errors import CompileError, Unsupported
from .compilers import HEADERS, Compiler
from .rewriting import Preprocessed, Unwritable, host_half
from .sources import Place, Sources, Unit

# Headers whose contents every program has already.
_IMPLIED = re.compile(
    r"cuda(_runtime(_api)?|_profiler_api|_device_runtime_api)?\.h|(crt/)?(device|math)_functions\.h"
    r"|device_(launch_parameters|atomic_functions|types)\.h|(vector|driver|builtin)_\w+\.h"
    r"|sm_\d+_\w+\.h|(nvtx3/)?nvToolsExt\w*\.h|cub/.*"
)
_HALF = ("cuda_fp16.h", "mma.h", "cublas_v2.h")  # the headers that bring `half`
_LIBRARY_HEADERS = re.compile(r"(cu(blas|rand|fft|sparse|solver|dnn)\w*\.h|thrust/.*|nccl\.h)")
# What the runtime lacks, by the names that a program would use for it.
_LACKING = {
    "cuBLAS": r"cublas\w+",
    "Thrust": r"thrust",
    "cuRAND": r"curand\w*",
    "cuFFT": r"cufft\w+",
    "cuSPARSE": r"cusparse\w+",
    "cuSOLVER": r"cusolver\w+",
    "cuDNN": r"cudnn\w+",
    "NCCL": r"nccl[A-Z]\w+",
    "CUB's device-wide algorithms": r"Device(Reduce|Scan|RadixSort|Histogram|Select)",
    "CUDA graphs": r"cudaGraph(?!ics)\w*|cudaStream(Begin|End)Capture",
    "textures and surfaces": r"texture|cuda\w*(Texture|Surface|Array|ChannelDesc)\w*",
    "3-D copies": r"cuda(Malloc|Memcpy|Memset)3D\w*|cuda(Extent|PitchedPtr)",
    "graphics": r"cudaGraphics\w+|cudaGL\w+",
    "several GPUs": r"cuda\w*Peer\w*|cudaIpc\w+",
    "the driver API": r"cu(Init|Ctx\w+|Module\w+|DeviceGet\w*|Mem[A-Z]\w+)",
}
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
    if header in _HALF:
        return '#include "cuda_fp16.h"'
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
            if (new := _stand_in(header)) is not None:
                edits.append((token.start, token.end, new + blank(token.text)))
        elif token.text.startswith("#line ") and token.text.endswith(f'"{FILE}"'):
            edits.append((token.start, token.end, token.text.replace(FILE, unit.name)))
    unmentioned = {name: value for name, value in defines.items() if name not in unit.defines}
    opening = [f"#define {n} {defining.as_macro(v)}" for n, v in (unmentioned | unplaced).items()]
    prelude = ['#include "cuda_runtime.h"'] + (["#define __CUDACC__"] if _is_cuda(unit) else [])
    # NDEBUG and its kin must come before the standard headers, and a name such as N must not.
    count = len(unmentioned)
    lines = [*opening[:count], *([] if unit.is_c else prelude), *opening[count:]]
    return "\n".join([*lines, edited(joined.text, edits)])


def _is_cuda(unit: Unit) -> bool:
    return not unit.name.lower().endswith((".c", ".cc", ".cpp", ".cxx"))


class _Builder:
    def __init__(self, sources: Sources, compiler: Compiler, folder: Path) -> None:
        self._sources, self._compiler, self._folder = sources, compiler, folder

    def _refusal(self, errors: list[tuple[Place, str]]) -> CompileError:
        sources = self._sources
        labels = {name: FILE if name == sources.main else name for name in sources.texts}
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
            if text and (place := next(own, None)):
                yield place, text.replace("__lab_free", "cudaFree").replace(", __lab::Here", "")

    def _require_known(self, code: Preprocessed, log: str) -> None:
        """Name the library, if that is what the compiler has stumbled on."""
        said = set(re.findall(r"\w+", " ".join(text for _, text in self._errors(log))))
        for token in (token for token in code.tokens if token.text in said):
            for what, names in _LACKING.items():
                if re.fullmatch(names, token.text):
                    place = code.place(token)
                    raise Unsupported(
                        f"{self._sources.where(place)}: this program uses {what} (`{token.text}`), "
                        "which Matmul Lab's runtime does not have. Build it with nvcc, on a "
                        f"machine with a GPU.\n{place.line:>5} | {self._sources.code(place)}"
                    )

    def _compile(self, arguments: list[str], code: Preprocessed | None = None) -> None:
        is_done, log = self._compiler.run(arguments, self._folder)
        if not is_done:
            if code:
                self._require_known(code, log)
            errors = list(self._errors(log))
            raise self._refusal(errors) if errors else CompileError(self._link_error(log))

    @staticmethod
    def _link_error(log: str) -> str:
        names = list(dict.fromkeys(a or b for a, b in _UNDEFINED.findall(log)))
        if "main" in names:
            return "There is no `main` here. For kernels alone, use %%cuda or lab.compile."
        if names:
            return (
                f"The program uses {', '.join(f'`{name}`' for name in names[:4])}, which is "
                "declared but never defined. If that is in another file, give that file too."
            )
        return log.strip()[:2000]

    def _options(self, unit: Unit) -> list[str]:
        return [*(["-x", "c"] if unit.is_c else ["-std=c++17"]), *self._compiler.options]

    def _preprocessed(self, number: int, unit: Unit, defines: Mapping[str, str]) -> Preprocessed:
        name = f"unit{number}.{'c' if unit.is_c else 'cpp'}"
        (self._folder / name).write_text(_joined(unit, defines), encoding="utf-8")
        folders = [f"-I{HEADERS}", *(f"-idirafter{folder}" for folder in unit.folders)]
        self._compile([*self._options(unit), *folders, "-E", name, "-o", "unit.txt"])
        text = (self._folder / "unit.txt").read_text(encoding="utf-8", errors="replace")
        return Preprocessed(text.replace(str(self._folder), "."), self._sources.texts)

    def build(self, defines: Mapping[str, str]) -> bytes:
        units, compiler = self._sources.units, self._compiler
        codes = [self._preprocessed(number, unit, defines) for number, unit in enumerate(units)]
        try:
            halves = [host_half(code, number) for number, code in enumerate(codes)]
        except Unwritable as error:
            raise self._refusal([(error.place, str(error))]) from None
        key = cache.key_of("program", compiler.client.hex(), compiler.options, halves)
        if stored := cache.read(key):
            return stored
        objects = [f"unit{number}.o" for number in range(len(units))]
        for unit, code, half, made in zip(units, codes, halves, objects, strict=True):
            # For a file named `.ii`, Zig leaves out options, such as which macOS it is for.
            name = "half.c" if unit.is_c else "half.cpp" if compiler.is_clang else "half.ii"
            (self._folder / name).write_text(half, encoding="utf-8")
            self._compile([*self._options(unit), "-c", name, "-o", made], code)
        (self._folder / "client.o").write_bytes(compiler.client)
        self._compile([*objects, "client.o", *compiler.link_options, "-o", "linked"])
        cache.write(key, linked := (self._folder / "linked").read_bytes())
        return linked


def build(sources: Sources, defines: Mapping[str, str], compiler: Compiler, folder: Path) -> Path:
    """The executable, in a scratch folder."""
    executable = folder / "program"
    executable.write_bytes(_Builder(sources, compiler, folder).build(defines))
    executable.chmod(0o700)
    return executable
