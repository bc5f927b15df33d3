"""The text from which a source's fingerprint is taken: all of it but what only the host needs.

Stored recordings are keyed by this, so every rule here is part of their format and must stay as it
is. It reads the source as it was written, with all the arms of each `#if`, so that a key is the
same for every compiler and GPU. Nothing is compiled from it: `outline` finds the real device code.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from .lexer import blank

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<![0-9])'(?:\\.|[^'\\\n])*'""", re.S
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
_DEVICE_HEADER = re.compile(
    r"[<\"](cuda_(fp\d+|bf16|pipeline\w*)\.h|mma\.h|math_constants\.h"
    r"|cooperative_groups|cuda/|cub/)"
)
_ON_DEVICE = re.compile(r"\b__(global|device|constant|shared|managed)__\b")
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b\s*[\w:]*|extern)\s*")
_TYPE = re.compile(r"\s*(template\s*<[^{;]*?>\s*)?(typedef|using|struct|class|union|enum)\b")
# Names of the host's standard library that device code has too, without the prefix.
_STANDARD = re.compile(
    r"(?<![:\w])std::(?=(size_t|u?int\d+_t|min|max|f?abs|fma|fmin|fmax|sqrt|exp|log|pow|ceil|floor"
    r"|sin|cos|tanh|isnan|isinf|printf)f?\b)"
)
_WORD = re.compile(r"[A-Za-z_]\w*")


@dataclass(frozen=True)
class _Declaration:
    start: int
    end: int
    code: str


class _Unbalanced(Exception):
    """The braces do not pair up, as happens when both arms of an `#if` open one."""


def without_comments(source: str) -> str:
    """The source with spaces where its comments were."""
    return _COMMENT_OR_STRING.sub(lambda m: blank(m[0]) if m[0][0] == "/" else m[0], source)


def _closing(code: str, opening: int) -> int:
    depth = 0
    for match in re.compile("[{}]").finditer(code, opening):
        depth += 1 if match[0] == "{" else -1
        if depth == 0:
            return match.start()
    raise _Unbalanced


def _declarations(code: str, start: int, stop: int) -> Iterator[_Declaration]:
    """The top-level declarations between `start` and `stop`, those of namespaces included."""
    position = start
    while match := re.compile(r"[;{}]").search(code, position, stop):
        position = match.end()
        head = code[start : match.start()]
        if match[0] == "}":
            raise _Unbalanced
        if match[0] == "{":
            position = _closing(code, match.start()) + 1
            if _SCOPE.fullmatch(head):
                yield from _declarations(code, match.end(), position - 1)
                start = position
                continue
            if not re.search(r"\)[\w\s]*$", head) or _TYPE.match(head):
                continue  # a type or an initialiser, which runs on to its semicolon
        yield _Declaration(start, position, code[start:position])
        start = position
    if code[start:stop].strip():
        yield _Declaration(start, stop, code[start:stop])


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


def _kept(declarations: list[_Declaration], macros: Mapping[str, str]) -> set[_Declaration]:
    """The device's declarations, with the types and constants that they depend on."""
    kept, used = {d for d in declarations if _stays(d.code)}, set[str]()
    others = {d: _declared(d.code) for d in declarations if _device_may_use(d.code)}
    pending = " ".join(d.code for d in kept)
    while fresh := set(_WORD.findall(pending)) - used:
        used |= fresh
        needed = [d for d, names in others.items() if d not in kept and names & fresh]
        kept.update(needed)
        pending = " ".join([d.code for d in needed] + [macros.get(word, "") for word in fresh])
    return kept


def _for_device(directive: str, headers: Collection[str]) -> str:
    """A preprocessor directive, or a blank if it includes one of the host's headers."""
    included = re.match(r"\s*#\s*include\s*[<\"]?([^>\"]*)", directive)
    for_host = included and included[1] not in headers and not _DEVICE_HEADER.search(directive)
    return blank(directive) if for_host else directive


def of_header(source: str, headers: Collection[str]) -> str:
    """A header of device code, less the host's headers that it includes."""
    source = _STANDARD.sub("     ", without_comments(source))
    return _DIRECTIVE.sub(lambda m: _for_device(m[0], headers), source)


def of_source(source: str, headers: Collection[str]) -> str:
    """A source with blanks for what only the host needs. `headers` are the course's own."""
    source = _STANDARD.sub("     ", without_comments(source))
    bare = _COMMENT_OR_STRING.sub(lambda m: blank(m[0]), source)
    directives = list(_DIRECTIVE.finditer(bare))
    code = _DIRECTIVE.sub(lambda m: blank(m[0]), bare)
    try:
        declarations = list(_declarations(code, 0, len(code)))
    except _Unbalanced:
        return source
    macros = {m[1]: m[2] for d in directives if (m := re.search(r"define\s+(\w+)(.*)", d[0], re.S))}
    text = list(source)
    for d in set(declarations) - _kept(declarations, macros):
        text[d.start : d.end] = blank(d.code)
    for directive in directives:
        start, end = directive.span()
        text[start:end] = _for_device(source[start:end], headers)
    return "".join(text)
