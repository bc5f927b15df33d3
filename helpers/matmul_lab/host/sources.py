"""A program's files, and places in them."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..compiler import defines as defining
from ..compiler import headers
from ..compiler.toolchain import FILE
from ..errors import InputError
from ..files import user_path

Source = str | os.PathLike[str]
_NAMELESS = "program.cu"
_PATH = re.compile(r"[^\n;{}#]*\.(cu|cpp|cc|cxx|c|txt|o|a|so)", re.I)  # which no program could be
_BUILT = re.compile(r".*\.(o|obj|a|dylib|so[.\d]*)")
_LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++"}


class Place(NamedTuple):
    file: str  # "" if it is not known
    line: int


NOWHERE = Place("", 0)


@dataclass(frozen=True)
class Unit:
    """A translation unit: one file, with the headers that it includes."""

    name: str
    files: headers.Files  # as they were written
    defines: dict[str, str]  # those that it mentions
    folders: tuple[Path, ...]  # in which it may find headers
    language: str  # "c", "c++" or "cu"

    @functools.cached_property
    def packed(self) -> str:
        """All that the runtime needs of it, as text. Its object file carries this."""
        files = self.files
        links = [[*source, target] for source, target in files.links.items()]
        described = dict(files.texts), links, files.of_course, files.prelude
        return json.dumps([self.name, self.defines, self.language, *described])

    @classmethod
    def unpack(cls, packed: str) -> "Unit":
        name, defines, language, texts, listed, of_course, prelude = json.loads(packed)
        links = {(label, included): target for label, included, target in listed}
        files = headers.Files(texts, links, tuple(of_course), True, prelude)
        return cls(name, files, defines, (), language)

    @functools.cached_property
    def key(self) -> int:
        """The number by which its kernels and variables name it."""
        return int(hashlib.sha256(self.packed.encode()).hexdigest()[:15], 16)

    def label(self, file: str) -> str:
        """What the program calls one of its files."""
        return self.name if file == FILE else file


class Sources:
    """All the text of a program."""

    def __init__(self, units: Sequence[Unit], main: str, built: Sequence[Path] = ()) -> None:
        """Messages name every file but `main`. `built` are objects and libraries to link."""
        self.main, self.built = main, built
        self.units: dict[int, Unit] = {}
        self.texts: dict[str, str] = {}
        for unit in units:
            self.add(unit)

    def add(self, unit: Unit) -> None:
        self.units.setdefault(unit.key, unit)
        self.texts |= {unit.label(file): text for file, text in unit.files.texts.items()}

    def code(self, place: Place) -> str:
        lines = self.texts.get(place.file, "").split("\n")
        return lines[place.line - 1].strip() if 0 < place.line <= len(lines) else ""

    def where(self, place: Place) -> str:
        """Such as "line 7", or "line 7 of util.h" for any file but the main one."""
        if place.file not in self.texts:
            return "an unknown line"
        return f"line {place.line}" + ("" if place.file == self.main else f" of {place.file}")


def is_built(path: Path) -> bool:
    """Whether a file is an object or a library."""
    return bool(_BUILT.fullmatch(path.name))


def _path_of(source: Source) -> Path | None:
    """None for a program's text."""
    if isinstance(source, str) and not _PATH.fullmatch(source.rstrip()):
        return None
    path = user_path(source.strip() if isinstance(source, str) else source).absolute()
    if not os.path.isfile(path):
        raise InputError(f"There is no file {path}.")
    return path


def unit_of(source: Source, defines: Mapping[str, str], include: Sequence[Path]) -> Unit:
    if path := _path_of(source):
        text = headers.read_file(path)
    else:
        path, text = Path.cwd() / _NAMELESS, str(source)
    files = headers.gather(text, path, include)
    name = re.sub(r"[^\w.+-]", "_", path.name, flags=re.A)
    language = _LANGUAGES.get(path.suffix.lower(), "cu")
    return Unit(name, files, defining.used_in(files, defines), (path.parent, *include), language)


def read(
    source: Source | Sequence[Source], defines: Mapping[str, str], include: Sequence[Source]
) -> Sources:
    """A program from its text, its file, or a list of either."""
    parts = [source] if isinstance(source, str) or not isinstance(source, Sequence) else source
    if not parts or not all(isinstance(part, str | os.PathLike) for part in parts):
        raise InputError("A program is its text, the path of its file, or a list of paths.")
    folders = [user_path(folder).absolute() for folder in include]
    if missing := [folder for folder in folders if not os.path.isdir(folder)]:
        raise InputError(f"There is no folder {missing[0]} to look for headers in.")
    built = {part: path for part in parts if (path := _path_of(part)) and is_built(path)}
    units = [unit_of(part, defines, folders) for part in parts if part not in built]
    names = [unit.name for unit in units]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the program's files are called {twice[0]}. Give each once.")
    return Sources(units, names[0] if names else "", list(built.values()))
