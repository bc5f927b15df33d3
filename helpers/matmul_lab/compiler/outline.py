"""Find the kernels of a CUDA C++ source, and blank the host code that NVRTC would reject.

Blanking keeps every line in its place, so the compiler's line numbers are the learner's.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ..errors import CompileError

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<![0-9])'(?:\\.|[^'\\\n])*'""", re.S
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
_DEVICE_HEADER = re.compile(
    r"[<\"](cuda_(fp\d+|bf16|pipeline\w*)\.h|mma\.h|math_constants\.h"
    r"|cooperative_groups|cuda/|cub/)"
)
_ON_DEVICE = re.compile(r"\b__(global|device|constant|shared|managed)__\b")
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b\s*([\w:]*)|extern)\s*")
_TYPE = re.compile(r"\s*(template\s*<[^{;]*?>\s*)?(typedef|using|struct|class|union|enum)\b")
_ATTRIBUTE = re.compile(r"__(launch_bounds|maxnreg|cluster_dims|attribute|align)__\s*(?=\()")
# Names of the host's standard library that device code has too, without the prefix.
_STANDARD = re.compile(
    r"(?<![:\w])std::(?=(size_t|u?int\d+_t|min|max|f?abs|fma|fmin|fmax|sqrt|exp|log|pow|ceil|floor"
    r"|sin|cos|tanh|isnan|isinf|printf)f?\b)"
)
_KEYWORDS = {"static_assert", "sizeof", "alignof", "static", "const", "constexpr", "true", "false"}
_KEYWORDS |= {"bool", "char", "short", "int", "long", "unsigned", "size_t", "float", "double"}
_WORD = re.compile(r"[A-Za-z_]\w*")
# What a web page or a Windows editor adds to pasted code.
_STRAY = {**dict.fromkeys(map(ord, "\u00a0\u2002\u2003\u2009\u202f"), " "), 0xFEFF: "", 0x200B: ""}


@dataclass(frozen=True)
class KernelOutline:
    """A `__global__` function, as far as its text tells."""

    name: str
    scope: str  # such as "outer::inner::"
    parameters: tuple[str, ...]
    template: tuple[tuple[str, str], ...] | None  # each template parameter, and its default or ""
    end: int  # just past its closing brace


@dataclass(frozen=True)
class Outline:
    """A source with only its device code left."""

    text: str
    essence: str  # the same without what only `static_assert` needs, which makes no code
    kernels: tuple[KernelOutline, ...]
    host_names: frozenset[str]  # the functions and variables that were blanked
    functions: tuple[tuple[int, str], ...]  # where each starts, and its code without strings


@dataclass(frozen=True)
class _Declaration:
    start: int
    end: int
    code: str
    scope: str


def tidy(source: str) -> str:
    """The source with plain line ends and plain spaces."""
    return re.sub(r"\r\n?", "\n", source).translate(_STRAY)


def without_comments(source: str) -> str:
    """The source with spaces where its comments were."""
    return _COMMENT_OR_STRING.sub(lambda m: blank(m[0]) if m[0][0] == "/" else m[0], source)


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def closing(code: str, opening: int) -> int:
    """The position of the bracket that closes the one at `opening`."""
    left = code[opening]
    right = {"(": ")", "{": "}", "<": ">"}[left]
    depth = 0
    for match in re.compile(f"[{left}{right}]").finditer(code, opening):
        depth += 1 if match[0] == left else -1
        if depth == 0:
            return match.start()
    line = code.count("\n", 0, opening) + 1
    raise CompileError(f"line {line}: this `{left}` is never closed. Look for a missing `{right}`.")


def _declarations(code: str, start: int, stop: int, scope: str = "") -> Iterator[_Declaration]:
    """The top-level declarations between `start` and `stop`, those of namespaces included."""
    position = start
    while match := re.compile(r"[;{}]").search(code, position, stop):
        position = match.end()
        head = code[start : match.start()]
        if match[0] == "}":
            line = code.count("\n", 0, position) + 1
            raise CompileError(f"line {line}: this `}}` closes nothing. Look for a missing `{{`.")
        if match[0] == "{":
            position = closing(code, match.start()) + 1
            if inner := _SCOPE.fullmatch(head):
                name = f"{inner[1]}::" if inner[1] else ""
                yield from _declarations(code, match.end(), position - 1, scope + name)
                start = position
                continue
            if not re.search(r"\)[\w\s]*$", head) or _TYPE.match(head):
                continue  # a type or an initialiser, which runs on to its semicolon
        yield _Declaration(start, position, code[start:position], scope)
        start = position
    if code[start:stop].strip():
        yield _Declaration(start, stop, code[start:stop], scope)


def split_at_commas(items: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    parts, depth = [""], 0
    for char in items:
        depth += (char in "(<[") - (char in ")>]")
        if char == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += char
    return [part.strip() for part in parts if part.strip() not in ("", "void")]


def declared_name(declaration: str) -> str:
    words = _WORD.findall(re.sub(r"\[[^\]]*\]|=.*", "", declaration, flags=re.S))
    return str(words[-1]) if words else "?"


def _kernel(declaration: _Declaration) -> KernelOutline | None:
    code = declaration.code
    if "__global__" not in code or not code.endswith("}"):
        return None
    while attribute := _ATTRIBUTE.search(code):
        code = code[: attribute.start()] + code[closing(code, attribute.end()) + 1 :]
    template = None
    if header := re.match(r"\s*template\s*<", code):
        close = closing(code, header.end() - 1)
        items = split_at_commas(code[header.end() : close])
        template = tuple((declared_name(item), item.partition("=")[2].strip()) for item in items)
        code = code[close:]
    call = re.search(r"(\w+)\s*\(([^{]*)\)[\w\s]*\{", code)
    if not call:
        return None
    names = tuple(declared_name(item) for item in split_at_commas(call[2]))
    return KernelOutline(call[1], declaration.scope, names, template, declaration.end)


def _declared(code: str) -> set[str]:
    """The names that a top-level declaration introduces, and perhaps a few more."""
    if _TYPE.match(code):
        outside = (
            code if re.search(r"\benum\b", code) else re.sub(r"\{.*\}", "{}", code, flags=re.S)
        )
        return set(re.findall(r"(\w+)\s*(?=[{}=,;:\[])", outside))
    head = code.partition("{")[0]
    if function := re.match(r"[^=]*?(\w+)\s*\(", head):
        return {function[1]}
    return set(re.findall(r"(\w+)\s*(?:\[[^\]]*\]\s*)*(?=[=,;]|$)", head))


def _device_may_use(code: str) -> bool:
    """Whether this is a type or a constant, which device code can share with the host."""
    head = re.split(r"[({=]", code)[0]
    is_constant = re.search(r"\bconst\b", head) and not code.endswith("}")
    return bool(_TYPE.match(code) or is_constant or re.search(r"\bconstexpr\b", head))


def _stays(code: str) -> bool:
    """Whether this belongs to the device code whatever else the source holds."""
    cuda_namespace = r"\s*(using\s+namespace\s+(?!std\b)|namespace\s+\w+\s*=|using\s+(nv)?cuda::)"
    return bool(_ON_DEVICE.search(code) or re.match(cuda_namespace, code))


def _with_needs(
    roots: list[_Declaration], declarations: list[_Declaration], macros: Mapping[str, str]
) -> tuple[list[_Declaration], set[str]]:
    """`roots` with the types and constants that they depend on, and every word of them all."""
    kept, used = list(roots), set[str]()
    pending = " ".join(d.code for d in kept)
    while fresh := set(_WORD.findall(pending)) - used:
        used |= fresh
        needed = [
            d
            for d in declarations
            if d not in kept and _device_may_use(d.code) and _declared(d.code) & fresh
        ]
        kept += needed
        pending = " ".join([d.code for d in needed] + [macros.get(word, "") for word in fresh])
    return kept, used


def _assertions(
    declarations: list[_Declaration], macros: Mapping[str, str], on_device: set[str]
) -> Iterator[_Declaration]:
    """Each top-level `static_assert` that needs nothing of the host, with what it does need."""
    for each in declarations:
        if re.match(r"\s*static_assert\b", each.code):
            needs, words = _with_needs([each], declarations, macros)
            own = set(macros).union(*(_declared(d.code) for d in needs))
            text = " ".join([d.code for d in needs] + [macros.get(word, "") for word in words])
            if set(re.findall(r"\b[A-Za-z_]\w*", text)) <= own | on_device | _KEYWORDS:
                yield from needs


def _for_device(directive: str, headers: Collection[str]) -> str:
    """A preprocessor directive, or a blank if it includes one of the host's headers."""
    included = re.match(r"\s*#\s*include\s*[<\"]?([^>\"]*)", directive)
    for_host = included and included[1] not in headers and not _DEVICE_HEADER.search(directive)
    return blank(directive) if for_host else directive


def device_header(source: str, headers: Collection[str]) -> str:
    """A header of device code, less the host's headers that it includes."""
    source = _STANDARD.sub("     ", without_comments(source))
    return _DIRECTIVE.sub(lambda m: _for_device(m[0], headers), source)


def outline(source: str, headers: Mapping[str, str]) -> Outline:
    """Blank what only the host needs, and list the kernels. `headers` are the course's own."""
    source = _STANDARD.sub("     ", without_comments(source))
    bare = _COMMENT_OR_STRING.sub(lambda m: blank(m[0]), source)
    directives = list(_DIRECTIVE.finditer(bare))
    code = _DIRECTIVE.sub(lambda m: blank(m[0]), bare)
    declarations = list(_declarations(code, 0, len(code)))
    macros = {m[1]: m[2] for d in directives if (m := re.search(r"define\s+(\w+)(.*)", d[0], re.S))}

    def text_of(kept: list[_Declaration]) -> str:
        text = list(source)
        for d in declarations:
            if d not in kept:
                text[d.start : d.end] = blank(d.code)
        for directive in directives:
            start, end = directive.span()
            text[start:end] = _for_device(source[start:end], headers)
        return "".join(text)

    essential, used = _with_needs([d for d in declarations if _stays(d.code)], declarations, macros)
    used.update(*map(_WORD.findall, headers.values()))
    kept = [*essential, *_assertions(declarations, macros, used)]
    kernels = tuple(filter(None, map(_kernel, declarations)))
    host_names = frozenset().union(*(_declared(d.code) for d in declarations if d not in kept))
    functions = tuple((d.start, d.code) for d in essential if d.code.endswith("}"))
    return Outline(text_of(kept), text_of(essential), kernels, host_names, functions)
