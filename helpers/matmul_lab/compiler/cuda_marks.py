"""Make the source of a checking build, by adding a statement after some declarations.

Even with `-G`, the compiler describes no shared variable of a function, and works out an
expression with an unset variable to be whatever suits it. Nothing added here moves a line.
"""

import re
from collections.abc import Iterator

from .dwarf import WITNESS
from .outline import Outline, blank, closing, declared_name, split_at_commas

# Its result is undefined, but the compiler cannot see that from the caller.
PRELUDE = "template <class T> __device__ __noinline__ T __lab_unset() { T value; return value; }\n"
_NOT_A_TYPE = r"(?!(?:return|goto|else|do|case|typedef|using|static|extern|__shared__|asm)\b)"
_TYPE = re.compile(r"\b(struct|class|union)\b(\s*(alignas|__align__)\s*\([^;{}]*?\))?[^;(){}]*\{")
_DECLARATION = re.compile(
    rf"(?<=[;{{}}])\s*(?:{_NOT_A_TYPE}[A-Za-z_]\w*[\s*]+)+[A-Za-z_]\w*\s*(?:[=,][^;{{}}]*)?;"
)


def _without_types(code: str) -> str:
    for found in _TYPE.finditer(code):
        end = closing(code, found.end() - 1) if code[found.end() - 1] == "{" else found.end()
        code = code[: found.start()] + blank(code[found.start() : end]) + code[end:]
    return code


def _additions(code: str) -> Iterator[tuple[int, str]]:
    for found in re.finditer(r"__shared__([^;{}]*);", code):
        for declarator in split_at_commas(found[1]):
            name = declared_name(declarator)
            yield found.end(), f" auto* {WITNESS}{name} = &{name};"
    for found in _DECLARATION.finditer(_without_types(code)):
        for declarator in split_at_commas(found[0][:-1]):
            if re.fullmatch(r"[\w\s*]+", declarator):
                name = declared_name(declarator)
                is_plain = f"!__is_class(decltype({name})) && !__is_union(decltype({name}))"
                yield (
                    found.end(),
                    f" if constexpr ({is_plain}) {name} = __lab_unset<decltype({name})>();",
                )


def marked(outline: Outline) -> str:
    """The device code, with each shared variable's address taken and each unset variable marked."""
    text = outline.text
    additions = [
        (start + at, new) for start, code in outline.functions for at, new in _additions(code)
    ]
    for at, new in sorted(additions, reverse=True):
        text = text[:at] + new + text[at:]
    return text
