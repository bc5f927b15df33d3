"""The lessons, and a learner's own copy of them."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import NOTEBOOKS, write_atomically
from . import renamed

# A lesson's file is named by its number, its part and its subject, as in `04_part1_tiles.ipynb`.
PARTS = {
    1: "The core path",
    2: "The machine, the host and their bugs",
    3: "Chasing cuBLAS",
    4: "Tensor cores",
    5: "On your own",
    6: "Towards a language model",
}
UNUSED = "unused-old-copies"  # a folder within the learner's


def find(names: Sequence[str] = (), folder: Path = NOTEBOOKS) -> list[Path]:
    """The lessons in order: all of them, or those whose names start with one of `names`."""
    lessons = sorted(folder.glob("[0-9][0-9]*_*.ipynb"))
    chosen = set()
    for name in names:
        start = Path(name).stem.lower().zfill(2)
        meant = [new for old, new in renamed.NEW_NAMES.items() if old.startswith(start)]
        found = [lesson for lesson in lessons if lesson.stem.startswith(start)]
        if not (found := found or [lesson for lesson in lessons if lesson.stem in meant]):
            raise InputError(
                f"There is no lesson {name!r}. There are {', '.join(p.stem for p in lessons)}."
            )
        chosen.update(found)
    return [lesson for lesson in lessons if lesson in chosen or not names]


def by_part(lessons: Iterable[Path]) -> dict[str, list[Path]]:
    """Lessons under their parts' headings. A teacher's own goes with the lesson before it."""
    parts: dict[str, list[Path]] = {}
    heading = "Lessons"
    for lesson in lessons:
        part = re.match(r"\d\d_part(\d)_", renamed.current(lesson.name))
        if part and (number := int(part[1])) in PARTS:
            heading = f"Part {number}: {PARTS[number]}"
        parts.setdefault(heading, []).append(lesson)
    return parts


def is_colab_setup(cell: Any) -> bool:
    """Whether this is the cell that installs the course in Colab."""
    return "colab-setup" in cell.metadata.get("tags", ())


def serialised(notebook: Any) -> bytes:
    """A notebook as Jupyter would store it."""
    import nbformat  # which is slow to import

    return f"{nbformat.writes(notebook)}\n".encode()


def clear_outputs(notebook: Any) -> None:
    """Leave no answer on the page: a learner predicts first, and then runs the cell."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None


def for_learner(lesson: Path) -> bytes:
    """A lesson as a learner's copy starts out."""
    import nbformat

    notebook = nbformat.read(lesson, as_version=4)
    clear_outputs(notebook)
    return serialised(notebook)


def _move(file: Path, target: Path) -> bool:
    """False if the target is taken, or the file has gone."""
    if not os.path.lexists(target):
        with contextlib.suppress(FileNotFoundError):
            file.rename(target)
            return True
    return False


def renumber(folder: Path) -> list[str]:
    """Give a learner's copies from an older release their new names, and say what was done.

    A copy that was never touched is set aside, to make way for today's lesson. None is changed.
    """
    said, unused = [], 0
    try:
        for old in (folder / f"{stem}.ipynb" for stem in renamed.NEW_NAMES):
            if not old.is_file():
                continue
            if renamed.is_untouched(old) and not old.is_symlink():
                (folder / UNUSED).mkdir(exist_ok=True)
                unused += _move(old, folder / UNUSED / old.name)
            elif _move(old, new := folder / renamed.current(old.name)):
                said.append(f"Your {old.name} is now {new.name}. Its text keeps the old numbers.")
            else:
                said.append(f"You have both {old.name} and its new name, {new.name}.")
    except OSError as error:
        raise InputError(f"Cannot rename the lessons in {folder}: {error.strerror}.") from None
    aside = f"Older lessons that you had not touched ({unused}) are now in {UNUSED}/."
    return said + [aside] * bool(unused)


def copy_to(folder: Path) -> list[Path]:
    """Copy the lessons that the folder lacks, without outputs, and return those it copied.

    Nothing is ever overwritten.
    """
    copied = []
    try:
        for lesson in find():
            if write_atomically(folder / lesson.name, for_learner(lesson)):
                copied.append(folder / lesson.name)
    except OSError as error:
        raise InputError(f"Cannot put the lessons in {folder}: {error.strerror}.") from None
    return copied
