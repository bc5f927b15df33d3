"""A teacher's own folder, which an export takes along: notebooks, and the files that they name."""

import base64
import functools
import os
import re
import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from ...errors import InputError
from .. import lessons, renamed
from . import pictures

_MOST_BYTES = 10 << 20  # of the files that travel with one notebook
_QUOTED = re.compile(r"""(?=["']([^"'\n]{1,200})["'])""")
_IMPORTED = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)
_LINKED = re.compile(r"(\]\((?:\./)?)(\w+\.ipynb)")
_UNPACK = """\
# @title This notebook's own files. Those that are here already are left as they are.
def unpack(files):
    import base64
    import pathlib

    for name, content in files.items():
        if not (path := pathlib.Path(name)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(base64.b64decode(content))


"""


def notebooks(folder: Path | None, within: str = "") -> list[Path]:
    """The lessons of a teacher's folder, or the notebooks of one of its subfolders."""
    if folder is None:
        return []
    if not any(folder.glob("*.ipynb")) and not any(folder.glob("assignments/*.ipynb")):
        raise InputError(
            f"--with takes a folder that has notebooks, in itself or in assignments/. {folder} "
            "has none."
        )
    return [path for path in (folder / within).glob("*.ipynb") if not path.name.startswith(".")]


def name_of(notebook: Path) -> str:
    """Its name in an export. A teacher's copy of a lesson may have an older release's."""
    return renamed.current(notebook.name)


def joined(ours: list[Path], theirs: list[Path]) -> list[Path]:
    """In the order of their names. A teacher's notebook takes the place of its namesake."""
    return sorted({name_of(path): path for path in (*ours, *theirs)}.values(), key=name_of)


def all_lessons(folder: Path | None) -> list[Path]:
    return joined(lessons.find(), notebooks(folder))


def _beside(notebook: Path, name: str) -> Path | None:
    """The file of this name, if it lies in the notebook's folder or below."""
    if Path(name).is_absolute() or any(part.startswith(".") for part in Path(name).parts):
        return None
    try:
        return path if (path := notebook.parent / name).is_file() else None
    except OSError:  # such as for a string that is too long to be a name
        return None


def read(path: Path) -> NotebookNode:
    """A notebook that holds the pictures from its own folder. It may be a student's."""
    try:
        notebook: NotebookNode = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a notebook. Open it in Jupyter, and save it.") from None
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            pictures.embed(cell, functools.partial(_beside, path))
    return notebook


def read_to_export(path: Path) -> NotebookNode:
    """A teacher's notebook, whose pictures may lie anywhere. One that is missing is named."""

    def find(name: str) -> Path | None:
        return file if os.path.isfile(file := path.parent / name) else None

    for cell in (notebook := read(path)).cells:
        if cell.cell_type != "markdown":
            continue
        cell.source = _LINKED.sub(lambda link: link[1] + renamed.current(link[2]), cell.source)
        for name in pictures.embed(cell, find):
            print(f"{path.name} shows the picture {name}, which is not there.", file=sys.stderr)
    return notebook


def files_of(path: Path, notebook: NotebookNode) -> dict[str, bytes]:
    """The files that its code names in quotes or imports, and those that they name in turn."""
    texts = [(Path(), cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    files: dict[str, bytes] = {}
    for folder, text in texts:
        names = _QUOTED.findall(text) + [f"{module}.py" for module in _IMPORTED.findall(text)]
        for name in dict.fromkeys(
            (start / n).as_posix() for n in names for start in (Path(), folder)
        ):
            if name in files or name.endswith(".ipynb") or not (file := _beside(path, name)):
                continue
            if file.stat().st_size + sum(map(len, files.values())) > _MOST_BYTES:
                raise InputError(
                    f"With {name}, the files that {path.name} names come to over "
                    f"{_MOST_BYTES >> 20} MB, which is too much to travel with it."
                )
            files[name] = file.read_bytes()
            if file.suffix.lower() in (".py", ".toml", ".cu", ".cuh", ".h"):
                texts.append((Path(name).parent, files[name].decode(errors="replace")))
    return files


def add_setup(notebook: NotebookNode, files: dict[str, bytes]) -> None:
    """After its title, put the cell that installs the course in Colab, and one with these files."""
    (setup,) = filter(lessons.is_colab_setup, read(lessons.find()[0]).cells)
    cells = [cell for cell in notebook.cells if not lessons.is_colab_setup(cell)]
    added = [next(filter(lessons.is_colab_setup, notebook.cells), None) or setup]
    if added[0] is setup:
        setup.id = "colab-setup"
    if files:
        packed = {name: base64.b64encode(content).decode() for name, content in files.items()}
        source = f"{_UNPACK}unpack({packed!r})"
        added.append(nbformat.from_dict({**setup, "id": "own-files", "source": source}))
    if notebook.nbformat_minor < 5:  # which has no ids
        for cell in added:
            cell.pop("id", None)
    place = 1 if cells and cells[0].cell_type == "markdown" else 0
    notebook.cells = [*cells[:place], *added, *cells[place:]]
