"""The lessons, and a learner's own copy of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import NOTEBOOKS, write_atomically


def find(names: Sequence[str] = (), folder: Path = NOTEBOOKS) -> list[Path]:
    """The lessons in order: all of them, or those whose names start with one of `names`."""
    lessons = sorted(folder.glob("[0-9][0-9]*_*.ipynb"))
    starts = tuple(Path(name).stem.lower().zfill(2) for name in names)
    for name, start in zip(names, starts, strict=True):
        if not any(lesson.stem.startswith(start) for lesson in lessons):
            raise InputError(
                f"There is no lesson {name!r}. There are {', '.join(p.stem for p in lessons)}."
            )
    return [lesson for lesson in lessons if lesson.stem.startswith(starts or "")]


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
