"""The fingerprint of a module: that of its source as written, less what only the host needs.

It has every arm of each `#if`, so that it is the same for every GPU.
"""

import re
from collections.abc import Iterable

from . import standard
from .declarations import Declaration, Kind
from .device_code import DeviceCode, words_of
from .fingerprints import of_cpp
from .headers import Files, included_name
from .lexer import Token, blank, directive, edited, lex
from .outline import Outline
from .toolchain import FILE

# Device code has these names of the standard library with or without the prefix.
_OPTIONAL_PREFIX = re.compile(
    r"(?<![:\w])std::(?=(size_t|u?int\d+_t|min|max|f?abs|fma|fmin|fmax|sqrt|exp|log|pow|ceil|floor"
    r"|sin|cos|tanh|isnan|isinf|printf)f?\b)"
)


def _offsets(outline: Outline, declarations: Iterable[Declaration]) -> set[int]:
    """Those of the joined text that these declarations cover."""
    ends = ((outline.tokens[d.span[0]], outline.tokens[d.span[-1]]) for d in declarations)
    return {offset for first, last in ends for offset in range(first.start, last.end)}


def _unseen_words(outline: Outline) -> set[str]:
    """The words that preprocessing took away, which another GPU's arm of an `#if` may use."""
    seen = {token.start for token in outline.tokens if not token.is_expanded}
    seen |= {t.start for t in outline.code.directives if directive(t).name != "pragma"}
    seen |= _offsets(outline, outline.host)
    unseen = (token for token in outline.joined.tokens if token.start not in seen)
    runs = (directive(token).arguments if token.is_directive else [token] for token in unseen)
    return {token.text for run in runs for token in run}


def _is_for_device(declaration: Declaration) -> bool:
    if declaration.kind is Kind.CONTEXT:
        return not declaration.words & {"static_assert", "std"}
    return declaration.kind in (Kind.KERNEL, Kind.DEVICE)


def _without(files: Files, label: str, offsets: set[int]) -> str:
    """A file's text, without the host's headers, and without the tokens at these offsets."""

    def is_dropped(token: Token) -> bool:
        if not token.is_directive:
            return token.start in offsets
        if not (name := included_name(token)) or (label, name) in files.links:
            return False
        return not (standard.is_for_device(name) or name.startswith("cub/"))

    text = files.texts[label]
    blanks = (
        (token.start, token.end, blank(token.text)) for token in lex(text) if is_dropped(token)
    )
    return _OPTIONAL_PREFIX.sub("", edited(text, blanks))


def of_module(code: DeviceCode, macros: str) -> str:
    """The fingerprint of the device code, after the directives `macros`."""
    outline, files = code.outline, code.outline.joined.files
    words = _unseen_words(outline) | words_of(instance.spelling for instance in code.instances)
    roots = (d for d in outline.declarations if _is_for_device(d) or words.intersection(d.names))
    needed, _ = outline.reached(roots, words)
    spare = _offsets(outline, set(outline.declarations) - needed) - _offsets(outline, needed)
    origins = (outline.joined.origin(t.start) for t in outline.joined.tokens if t.start in spare)
    source = _without(files, FILE, {offset for label, offset in origins if label == FILE})
    of_course = (_without(files, header, set()) for header in files.of_course)
    own = (text for label, text in files.own.items() if label != FILE)
    return of_cpp(macros, source, *of_course, *own)
