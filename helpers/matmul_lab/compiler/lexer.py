"""Cut CUDA C++ into tokens."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

_LONG = 1000  # characters
_SPLICE = r"\\[ \t]*\n"
_COMMENT = rf"//(?:{_SPLICE}|[^\n])*|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_TOKEN = re.compile(
    rf"""
      (?P<ignored> {_COMMENT} | {_SPLICE} )
    | \#(?: {_SPLICE} | {_COMMENT} | {_STRING} | [^\n] )*          # a whole directive
    | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{{0,16}})\(.*?\)(?P=fence)"   # a raw string
    | {_STRING} | '(?:\\.|[^'\\\n])*'
    | \.?\d(?: [eEpP][+-] | '\w | [\w.] )*                         # a number
    | [\w$]+
    | <<< | <<=? | :: | -> | \.\.\. | && | \|\| | \+\+ | -- | [-+*/%&|^!=<>]=
    | \S                                          # `>>` is two tokens, as it may end two templates
    """,
    re.S | re.X,
)
# What a web page or a Windows editor adds to pasted code.
_STRAY = {**dict.fromkeys(map(ord, "\u00a0\u2002\u2003\u2009\u202f"), " "), 0xFEFF: "", 0x200B: ""}


class Token(NamedTuple):
    """A token and its place. One that a macro made has the place of the macro's whole call."""

    text: str
    start: int
    end: int
    is_spaced: bool  # whether anything separates it from the token before
    is_expanded: bool = False

    @property
    def is_directive(self) -> bool:
        return self.text[0] == "#"


class Directive(NamedTuple):
    """A line for the preprocessor, such as `#define TILE 16`."""

    name: str
    arguments: list[Token]


def lex(text: str, offset: int = 0, with_splices: bool = False) -> list[Token]:
    """The tokens of a text that starts at `offset`. A whole directive is one token.

    A splice is a backslash that joins its line to the next.
    """
    is_whole_file = not offset and len(text) > _LONG
    return list((_remembered if is_whole_file else _tokens)(text, offset, with_splices))


def _tokens(text: str, offset: int, with_splices: bool) -> list[Token]:
    found, last_end = [], -1
    for match in _TOKEN.finditer(text):
        if not match["ignored"] or (with_splices and match[0][0] == "\\"):
            start, end = match.span()
            found.append(Token(match[0], start + offset, end + offset, start != last_end))
            last_end = end
    return found


_remembered = functools.lru_cache(maxsize=64)(_tokens)  # each pass over a source reads its headers


def directive(token: Token) -> Directive:
    """The parts of a token that is a directive."""
    parts = lex(token.text[1:].replace("#", "@"), token.start + 1)
    return Directive(parts[0].text if parts else "", parts[1:])


def spell(run: Iterable[Token]) -> str:
    """Tokens as one line of text."""
    return "".join(f" {token.text}" if token.is_spaced else token.text for token in run).strip()


def tidy(source: str) -> str:
    """The source with plain line ends and plain spaces."""
    return re.sub(r"\r\n?", "\n", source).translate(_STRAY)


def without_dollars(source: str) -> str:
    """nvcc takes a `$` in a name, and NVRTC does not. The text keeps its length."""
    skipped = rf"{_COMMENT}|{_STRING}|'(?:\\.|[^'\\\n])*'"
    return re.sub(rf"({skipped})|\$", lambda found: found[1] or "_", source, flags=re.S)


def blank(text: str) -> str:
    """Spaces in place of a text, with its lines where they were."""
    return re.sub(r"[^\n]", " ", text)


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """A text with each of some spans, given as (start, end, new text), replaced."""
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new]
        position = end
    return "".join(pieces) + text[position:]
