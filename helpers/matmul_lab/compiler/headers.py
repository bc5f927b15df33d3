"""Gather a source's own headers, and join them all into one text, as `#include` does.

A header is looked for beside the file that includes it, then beside the main file, then in a
folder `include` there or one level up, and last among the course's own, `kernels/*/*.cuh`. Those
that are not found stay as `#include` lines.
"""

import bisect
import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import CompileError, InputError
from ..files import KERNELS
from . import stray_python
from .lexer import Token, directive, lex, tidy
from .toolchain import FILE

LONGEST_SOURCE = 500_000  # characters in one file
_LONGEST_JOINED = 4_000_000  # characters, with all the headers
_DEEPEST = 100  # headers inside one another
_LONGEST_CHARACTER = 4  # bytes, in UTF-8
_ENCODINGS = ["utf_16", "gb18030", "cp932", "cp950", "cp949", "cp1252", "cp1251"]
OPENS_ARM = ("if", "ifdef", "ifndef")
NEXT_ARM = ("elif", "elifdef", "elifndef", "else")


@dataclass(frozen=True)
class Files:
    """A source and its headers, each under the label by which messages call it."""

    texts: Mapping[str, str]  # the source's own label is FILE
    links: Mapping[tuple[str, str], str]  # (a label, a name that it includes) to the header's label
    of_course: tuple[str, ...]
    has_folder: bool  # whether the source came from a file, so that headers could be beside it
    prelude: str = ""  # the directives of a command line, which come before the source

    @property
    def own(self) -> dict[str, str]:
        """The texts that are the user's."""
        return {label: text for label, text in self.texts.items() if label not in self.of_course}


def _decoded(data: bytes) -> str:
    """Text that is not UTF-8 has its encoding guessed, and a wrong guess must not change the code.

    In GBK, Big5 and Shift-JIS, a character may end in the byte of a backslash. At the end of a
    `//` comment, that would join the next line to it.
    """
    try:
        return data.decode()
    except UnicodeError:
        import charset_normalizer  # which few files need

        guess = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS).best()
    text = str(guess) if guess else data.decode(errors="replace")
    return re.sub(r"(//.*[^\0-\x7f])\\(?=[ \t]*\r?\n)", r"\1", text)


def read_file(path: Path) -> str:
    """The text of a user's file. As with nvcc, its comments and strings may be in any encoding."""
    try:
        with open(path, "rb") as file:
            data = file.read(_LONGEST_CHARACTER * LONGEST_SOURCE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    text = tidy(_decoded(data))
    if len(text) > LONGEST_SOURCE or len(data) > _LONGEST_CHARACTER * LONGEST_SOURCE:
        raise InputError(f"{path} is longer than {LONGEST_SOURCE:,} characters.")
    if "\0" in text or ("\ufffd" in text and any(token.text == "\ufffd" for token in lex(text))):
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def included_name(token: Token) -> str | None:
    """The name in an `#include`, which is "" if a macro gives it; None for any other token.

    Spaces around it are dropped, since code from Visual Studio may have them.
    """
    found = re.match(r'#\s*include\b\s*(?:"([^"\n]*)"|<([^>\n]*)>)?', token.text)
    return (found[1] or found[2] or "").strip() if found else None


@functools.lru_cache(maxsize=256)  # the files of a program mostly share their headers
def _included_names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(included_name, lex(text))))


def _label(path: Path, folder: Path, taken: Mapping[str, str]) -> str:
    """The header's path from the source. Line numbers in PTX go by file name, so that is unique."""
    label = re.sub(r"[^\w./+-]", "_", Path(os.path.relpath(path, folder)).as_posix(), flags=re.A)
    names = {Path(other).name for other in taken}
    while Path(label).name in names:
        label += "~"
    return label


def gather(source: str, path: Path | None = None, more: Sequence[Path] = ()) -> Files:
    """A source with every header that can be found, given its file, if any, and `more` folders."""
    if len(source) > LONGEST_SOURCE:
        raise CompileError(f"The source is longer than {LONGEST_SOURCE:,} characters.")
    texts, links, of_course = {FILE: tidy(source)}, {}, []
    stray_python.refuse(texts[FILE])
    labels = {path.resolve(): FILE} if path else {}
    course = {file.name: file for file in sorted(KERNELS.glob("*/*.cuh"))}
    home = [path.parent, path.parent / "include", path.parent / ".." / "include"] if path else []
    home[1:1] = more
    pending = [(FILE, home)]
    for label, folders in pending:
        for name in _included_names(texts[label]):
            nearby = (folder / name.replace("\\", "/") for folder in folders)
            own = next(filter(os.path.isfile, nearby), None)
            if not (header := own or course.get(name)):
                continue
            if header.resolve() not in labels:
                new = _label(header, home[0] if own else header.parent, texts)
                labels[header.resolve()], texts[new] = new, read_file(header)
                pending.append((new, [header.parent, *home] if own else []))
                of_course += [] if own else [new]
            links[label, name] = labels[header.resolve()]
    return Files(texts, links, tuple(of_course), path is not None)


def _guard(tokens: list[Token]) -> tuple[bool, bool]:
    """Whether a header has `#pragma once`, and whether an `#ifndef` guard encloses all of it."""
    lines = [directive(token) for token in tokens if token.is_directive]
    spelt = [(line.name, *(token.text for token in line.arguments)) for line in lines]
    depth, closings = 0, []
    for number, line in enumerate(lines):
        depth += 1 if line.name in OPENS_ARM else -1 if line.name == "endif" else 0
        if depth == 0 and line.name == "endif":
            closings.append(number)
    is_enclosed = closings == [len(lines) - 1] and tokens[0].is_directive
    is_guard = is_enclosed and spelt[0][0] == "ifndef" and spelt[1] == ("define", *spelt[0][1:])
    return ("pragma", "once") in spelt, is_guard


class _Start(NamedTuple):
    """Where a piece of the joined text starts, and where that piece is in its own file."""

    joined: int
    label: str
    offset: int
    line: int


class Joined:
    """A source with its headers written into it. `#line` keeps each line's file and number."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._pieces: list[str] = []
        self._length = 0
        self._starts: list[_Start] = []
        self._done: set[str] = set()  # headers of which another copy would be skipped
        self._add(files.prelude)
        self._add_file(FILE, (), is_certain=True)
        self.text = "".join(self._pieces)
        self.tokens = lex(self.text)
        self._line_ends = [match.start() for match in re.finditer("\n", self.text)]

    def _start_of(self, offset: int) -> _Start:
        index = bisect.bisect(self._starts, offset, key=lambda start: start.joined) - 1
        return self._starts[max(index, 0)]

    def origin(self, offset: int) -> tuple[str, int]:
        """The file from which a character came, and its offset there."""
        start = self._start_of(offset)
        return start.label, start.offset + offset - start.joined

    def place(self, offset: int) -> tuple[str, int]:
        """The file and the line from which a character came."""
        start, ends = self._start_of(offset), self._line_ends
        lines = bisect.bisect_left(ends, offset) - bisect.bisect_left(ends, start.joined)
        return start.label, start.line + max(lines, 0)

    def _add(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)
        if self._length > _LONGEST_JOINED:
            raise CompileError(
                f"With its headers, the source is longer than {_LONGEST_JOINED:,} characters."
            )

    def _resume(self, label: str, offset: int) -> None:
        line = self.files.texts[label].count("\n", 0, offset) + 1
        self._add(f'\n#line {line} "{label}"\n')
        self._starts.append(_Start(self._length, label, offset, line))

    def _add_file(self, label: str, inside: tuple[str, ...], is_certain: bool) -> None:
        """Write a file out. It `is_certain` to be read if no `#if` is around it."""
        if label in inside or label in self._done:
            return
        if len(inside) > _DEEPEST:
            raise CompileError(f"More than {_DEEPEST} headers include one another, up to {label}.")
        text = self.files.texts[label]
        tokens = lex(text)
        is_once, has_guard = _guard(tokens)
        if is_certain and (is_once or has_guard):
            self._done.add(label)
        once = f"__lab_once_{list(self.files.texts).index(label)}"
        self._add(f"\n#ifndef {once}\n#define {once}" if is_once and not is_certain else "")
        self._resume(label, 0)
        position, depth = 0, -1 if has_guard else 0
        for token in (token for token in tokens if token.is_directive):
            name = directive(token).name
            depth += 1 if name in OPENS_ARM else -1 if name == "endif" else 0
            if header := self.files.links.get((label, included_name(token) or "")):
                self._add(text[position : token.start])
                self._add_file(header, (*inside, label), is_certain and depth <= 0)
            elif position and name in (*NEXT_ARM, "endif"):  # a skipped arm's `#line` is skipped
                self._add(text[position : token.end])
            else:
                continue
            position = token.end
            self._resume(label, position)
        self._add(text[position:] + ("\n\n#endif" if is_once and not is_certain else "\n"))
