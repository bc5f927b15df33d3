"""What the exports share: the lessons as a reader sees them, and a safe way out."""

import contextlib
import importlib.util
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from nbformat import NotebookNode

from ...errors import InputError, SetupError
from ...files import write_atomically
from .. import lessons
from . import outputs, own

TEMPLATES = Path(__file__).parent / "web"


def require(name: str) -> Path:
    """The folder of a package of the `publish` extra, which is not imported."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise SetupError(
            f"This export needs {name}, which the `publish` extra installs. "
            'In the course\'s folder, run: pip install ".[publish]"'
        )
    return Path(spec.origin).parent


def mathjax() -> Path:
    """MathJax as one script, which draws its own letters and so fetches no fonts."""
    return require("sphinx-mathjax-offline") / "static" / "mathjax" / "tex-svg-full.js"


def pages(extra: Path | None) -> list[Path]:
    """The lessons, with any of a teacher's own. Each becomes a page of its name."""
    found = own.all_lessons(extra)
    if any(lesson.stem.lower() in ("index", "search") for lesson in found):
        raise InputError("The pages index and search are the export's own. Rename that notebook.")
    return found


def read(lesson: Path) -> NotebookNode:
    """A lesson with its stored outputs, less the cells that only set up Colab."""
    notebook = own.read_to_export(lesson)
    notebook.cells = [c for c in notebook.cells if not lessons.is_colab_setup(c)]
    for cell in notebook.cells:
        outputs.describe_pictures(cell)
    notebook.metadata.setdefault("language_info", {"name": "python"})["pygments_lexer"] = "ipython3"
    return notebook


def deliver(files: Mapping[Path, bytes], folder: Path) -> None:
    """Put new files in a folder: all of them or none, so that a failed export can be run again."""
    with contextlib.ExitStack() as undo:
        for name, content in files.items():
            for parent in reversed(name.parents[:-1]):
                if not (folder / parent).is_dir():
                    (folder / parent).mkdir(parents=True)
                    undo.callback((folder / parent).rmdir)
            if not write_atomically(folder / name, content):
                raise InputError(f"{folder / name} exists already. Choose another folder.")
            undo.callback((folder / name).unlink)
        undo.pop_all()


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose files go to a new or empty `folder` if the work succeeds."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Name a new folder, or an empty one.")
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
            made = (path for path in Path(scratch).rglob("*") if path.is_file())
            deliver({path.relative_to(scratch): path.read_bytes() for path in made}, folder)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error.strerror or error}.") from None
