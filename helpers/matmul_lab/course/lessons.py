"""The lessons, and a learner's own copy of them."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..files import NOTEBOOKS


def find(names: Sequence[str] = (), folder: Path = NOTEBOOKS) -> list[Path]:
    """The lessons in order: all of them, or those whose names start with one of `names`."""
    lessons = sorted(folder.glob("[0-9][0-9]_*.ipynb"))
    starts = tuple(Path(name).stem.lower().zfill(2) for name in names)
    for name, start in zip(names, starts, strict=True):
        if not any(lesson.stem.startswith(start) for lesson in lessons):
            raise InputError(
                f"There is no lesson {name!r}. There are {', '.join(p.stem for p in lessons)}."
            )
    return [lesson for lesson in lessons if lesson.stem.startswith(starts or "")]


def copy_to(folder: Path) -> list[Path]:
    """Copy the lessons that the folder lacks, and return those. Nothing is ever overwritten."""
    copied = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in find():
            with contextlib.suppress(FileExistsError), open(folder / lesson.name, "xb") as file:
                file.write(lesson.read_bytes())
                copied.append(folder / lesson.name)
    except OSError as error:
        raise InputError(f"Cannot put the lessons in {folder}: {error.strerror}.") from None
    return copied
