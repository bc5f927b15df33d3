"""A program's files, and places in them."""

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
_PATH = re.compile(r"[^\n;{}#]*\.(cu|cpp|cc|cxx|c|txt)", re.I)  # which no program could be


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

    @property
    def is_c(self) -> bool:
        return self.name.lower().endswith(".c")

    def label(self, file: str) -> str:
        """What the program calls one of its files."""
        return self.name if file == FILE else file


class Sources:
    """All the text of a program."""

    def __init__(self, units: Sequence[Unit]) -> None:
        self.units, self.main = units, units[0].name
        self.texts = {u.label(file): text for u in units for file, text in u.files.texts.items()}

    def code(self, place: Place) -> str:
        lines = self.texts.get(place.file, "").split("\n")
        return lines[place.line - 1].strip() if 0 < place.line <= len(lines) else ""

    def where(self, place: Place) -> str:
        """Such as "line 7", or "line 7 of util.h" for any file but the first."""
        if place.file not in self.texts:
            return "an unknown line"
        return f"line {place.line}" + ("" if place.file == self.main else f" of {place.file}")


def _unit(source: Source, defines: Mapping[str, str], include: Sequence[Path]) -> Unit:
    if isinstance(source, str) and not _PATH.fullmatch(source.rstrip()):
        path, text = Path.cwd() / _NAMELESS, source
    else:
        path = user_path(source.strip() if isinstance(source, str) else source).absolute()
        if not os.path.isfile(path):
            raise InputError(f"There is no file {path}.")
        text = headers.read_file(path)
    files = headers.gather(text, path, include)
    name = re.sub(r"[^\w.+-]", "_", path.name, flags=re.A)
    return Unit(name, files, defining.used_in(files, defines), (path.parent, *include))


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
    units = [_unit(part, defines, folders) for part in parts]
    names = [unit.name for unit in units]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the program's files are called {twice[0]}. Give each once.")
    return Sources(units)
