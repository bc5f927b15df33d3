"""Turn the compiler's log into messages that point at the learner's own lines."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from .toolchain import FILE

_MESSAGE = re.compile(
    r"^(\S[^\n]*?)\((\d+)\): (?:catastrophic )?(error|warning)[^:]*: (.*)((?:\n[ \t].*)*)", re.M
)
_INSTANTIATED_AT = re.compile(r"at line (\d+) of (\S+)")
NAMES = "__nv_name_map"  # where NVRTC says that the expressions which name the kernels are
_UNDECLARED = re.compile(
    r"is undefined|must be a class or namespace name|has no member|is not a template"
    r"|incomplete type|must be a namespace name|not a class or struct name|is not a type name"
)
_IN_PTX = re.compile(r"^ptxas .*?, line \d+; (?:error|fatal) *: ")
_MOST = 4  # later errors mostly follow from the first
_NEARBY = 5  # lines above an error, in which its cause is sought
_BUILT_IN = ("threadIdx", "blockIdx", "blockDim", "gridDim", "__syncthreads", "atomicAdd")
_NOW_WITH_MASKS = ("__shfl", "__shfl_up", "__shfl_down", "__shfl_xor", "__ballot", "__any", "__all")
# A `//` after an operand, with what looks like the rest of the statement behind it.
_FLOOR_DIVISION = re.compile(r"(?:(?!//)[^#])*[\w)\]]\s*//\s*[\w(].*(?:;|\)\s*\{)\s*")
_NOT_A_DIVISION = (
    "in C, `//` starts a comment. If this is meant as a division, write `/`, which rounds down "
    "for ints."
)
_COMMA_IN_SUBSCRIPT = re.compile(r"\w\s*\[[^\[\]()]*,")
_DYNAMIC_PARALLELISM = (
    "A kernel launches another, or calls the CUDA runtime. That is dynamic parallelism, "
    "which needs nvcc's -rdc=true and is not supported here."
)


@dataclass(frozen=True)
class Diagnostic:
    """One of the compiler's errors or warnings."""

    file: str
    line: int
    is_error: bool
    message: str
    expression: str = ""  # the name of a kernel, if that is what it is about

    @property
    def is_about_a_name(self) -> bool:
        """Whether a declaration that the compiler never saw could cure it."""
        return bool(_UNDECLARED.search(self.message))


def diagnostics(log: str, files: Collection[str]) -> list[Diagnostic]:
    """What a log says. A fault in a library's template is put where `files` used it."""
    found = []
    for file, line, level, message, context in _MESSAGE.findall(log):
        if file not in files:
            users = [(f, n) for n, f in _INSTANTIATED_AT.findall(context) if f in files]
            file, line = users[0] if users else (file, line)
        named = re.search(r"nv_mangled_name (.*)", context) if file == NAMES else None
        expression = named[1].strip() if named else ""
        found.append(Diagnostic(file, int(line), level == "error", message.strip(), expression))
    return found


def where(file: str, line: int) -> str:
    return f"line {line}" if file == FILE else f"{file}, line {line}"


def _hint(message: str, code: str, host_names: Collection[str]) -> str:
    if "has no effect" in message and _COMMA_IN_SUBSCRIPT.search(code):
        return "In C, `[row, col]` means just `[col]`. Use one flat index, as in `[row * N + col]`."
    if undefined := re.match(r'identifier "(\w+)" is undefined', message):
        name = undefined[1]
        if name in host_names:
            return (
                f"`{name}` exists only on the host. Mark a function `__device__`; "
                "make a variable `constexpr`, or pass it as an argument."
            )
        for built_in in _BUILT_IN:
            if name.lower().strip("_") == built_in.lower().strip("_"):
                return f"Did you mean `{built_in}`?"
        if name in _NOW_WITH_MASKS:
            return f"Since sm_70 this is `{name}_sync`, whose first argument is a mask of lanes."
    if message.startswith("device-side kernel launch"):
        return _DYNAMIC_PARALLELISM
    if missing := re.match(r'namespace "std" has no member "(\w+)"', message):
        return f"Device code has no `std::{missing[1]}` here."
    if message.startswith('expected a ";"'):
        return "The semicolon may be missing from the end of the line before."
    return ""


def _quote(found: Diagnostic, texts: Mapping[str, str], host_names: Collection[str]) -> str:
    if found.expression:
        return f"`{found.expression}`: {found.message}"
    lines = texts.get(found.file, "").split("\n")
    code = lines[found.line - 1].strip() if 0 < found.line <= len(lines) else ""
    quoted = f"{found.line:>5} | {code}" if code else ""
    title = f"{where(found.file, found.line)}: {found.message}"
    return "\n".join(filter(None, [title, quoted, _hint(found.message, code, host_names)]))


def _floor_division(first: Diagnostic, texts: Mapping[str, str]) -> str:
    """Python's `//` hides the rest of its line, so the compiler stumbles only on a later one."""
    lines = texts.get(first.file, "").split("\n")[: first.line] if first.is_error else []
    for number, code in list(enumerate(lines, start=1))[-_NEARBY:]:
        if _FLOOR_DIVISION.fullmatch(code):
            return _quote(Diagnostic(first.file, number, True, _NOT_A_DIVISION), texts, ())
    return ""


def explain(
    found: Sequence[Diagnostic], texts: Mapping[str, str], host_names: Collection[str] = ()
) -> str:
    """The first few diagnostics, each with its line of source."""
    parts = [_quote(diagnostic, texts, host_names) for diagnostic in dict.fromkeys(found)]
    if len(parts) > _MOST:
        parts[_MOST:] = [f"and {len(parts) - _MOST} more."]
    if found and (likely_cause := _floor_division(found[0], texts)):
        parts.insert(0, likely_cause)
    return "\n".join(parts)


def explain_assembler(log: str) -> str:
    """Why the assembler refused code that the compiler proper had accepted."""
    if too_much := re.search(r"too much shared data \((0x\w+) bytes, (0x\w+) max", log):
        used, most = (int(size, 16) for size in too_much.groups())
        return (
            f"a kernel declares {used:,} bytes of shared memory, and a block may declare "
            f"{most:,}. Use smaller tiles."
        )
    if re.search(r"Unresolved extern function '(__)?cuda", log):
        return _DYNAMIC_PARALLELISM
    said = [line for line in log.strip().splitlines() if not line.startswith("ptxas info")]
    # Its line numbers are the PTX's, and an unrolled loop repeats each mistake.
    lines = list(dict.fromkeys(_IN_PTX.sub("In PTX, as from an `asm`: ", line) for line in said))
    if "Unresolved extern" in log:
        lines.append("It is declared, but the source has no definition of it for the device.")
    return "\n".join(lines)


def left_out(headers: Sequence[str], has_folder: bool) -> str:
    """Name the headers that could not be found."""
    names = ", ".join(headers)
    subject = f"{names} was" if len(headers) == 1 else f"{names} were"
    cure = (
        "A header of your own must be beside the file, or be named by its path from there."
        if has_folder
        else "Paste in what the kernels need, or use `lab.load(path)`, which finds the headers "
        "beside a file."
    )
    return f"{subject} not found and left out, which may be the cause. {cure}"


def no_curand(cuda: int) -> str:
    """The one header for device code that the course's own installation leaves out."""
    return (
        "<curand_kernel.h> is part of cuRAND, which is not installed. Run "
        f'`pip install "cuda-toolkit[curand]=={cuda}.*"`, and restart Python.'
    )


def only_nvidias(headers: Sequence[str]) -> str:
    """Name CUDA's own headers that clang goes without."""
    names = ", ".join(f"<{header}>" for header in headers)
    return f"The compiler here is clang, and only NVIDIA's has {names}. That may be the cause."
