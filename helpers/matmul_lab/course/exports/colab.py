"""`export colab`: lessons that install the library themselves, from a repository or from within."""

import base64
import functools
import importlib.metadata
import io
import re
import textwrap
import zipfile
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import KERNELS, PACKAGE
from .. import lessons
from . import own, repository
from .publishing import deliver

_UNSET = 'SOURCE = ""'
_LESSON_LINK = re.compile(r"\[([^\]]*)\]\(((\d\d[a-z]?)_\w+\.ipynb)\)")


def _wheel() -> tuple[str, bytes]:
    """The name and the bytes of a wheel of this very library, without the lessons."""
    try:
        installed = importlib.metadata.distribution("matmul-lab")
    except importlib.metadata.PackageNotFoundError:
        raise InputError("Install the course first, or use `python3 start.py export`.") from None
    stem = f"matmul_lab-{installed.version}"
    ours = [p for p in PACKAGE.rglob("*") if p.is_file() and p.suffix not in (".pyc", ".ipynb")]
    files = {f"matmul_lab/{p.relative_to(PACKAGE).as_posix()}": p.read_bytes() for p in ours}
    for path in KERNELS.glob("*/*.cu*"):
        files[f"matmul_lab/kernels/{path.relative_to(KERNELS).as_posix()}"] = path.read_bytes()
    about = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO") or "",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in (*files, record)).encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in sorted(files.items()):
            wheel.writestr(name, content)
    return f"{stem}-py3-none-any.whl", archive.getvalue()


@functools.cache
def _embedded() -> str:
    """A SOURCE setting that holds the whole library."""
    name, content = _wheel()
    text = "\n".join(textwrap.wrap(base64.b64encode(content).decode(), 4000))
    return f'SOURCE = ({name!r}, """\n{text}\n""")'


def carry_library(notebook: Any) -> None:
    """Put the library into a set-up cell that would otherwise ask for it."""
    for cell in filter(lessons.is_colab_setup, notebook.cells):
        if _UNSET in cell.source:
            cell.source = cell.source.replace(_UNSET, _embedded(), 1)


def _adapt(notebook: Any, name: str, setting: str, home: str) -> None:
    def link(found: re.Match[str]) -> str:  # Colab cannot follow a relative one
        return f"[{found[1]}]({home}/{found[2]})" if home else f"{found[1]} (lesson {found[3]})"

    for cell in notebook.cells:
        if lessons.is_colab_setup(cell):
            cell.source = cell.source.replace(_UNSET, setting, 1)
        elif cell.cell_type == "markdown":
            cell.source = _LESSON_LINK.sub(link, cell.source)
    if home and notebook.cells[0].cell_type == "markdown":
        badge = f"[![Open in Colab]({repository.COLAB}/assets/colab-badge.svg)]({home}/{name})"
        notebook.cells[0].source += f"\n\n{badge}"
    notebook.metadata["accelerator"] = "GPU"


def export(folder: Path, repo: str | None = None, extra: Path | None = None) -> None:
    """Write every lesson into the folder, which must hold none of them yet."""
    repo = (repo or "").strip()
    origin, files = repository.parse(repo, folder) if repo else None, {}
    setting = f"SOURCE = {origin.requirement!r}" if origin else _embedded()
    home = origin.in_colab(folder) if origin else ""
    for lesson in own.all_lessons(extra):
        notebook = own.read_to_export(lesson)
        own.add_setup(notebook, own.files_of(lesson, notebook))
        lessons.clear_outputs(notebook)
        _adapt(notebook, own.name_of(lesson), setting, home)
        files[Path(own.name_of(lesson))] = lessons.serialised(notebook)
    deliver(files, folder)
    if repo:
        print("Students can read that whole repository, so make it with `export students`.")
    if repo and not home:
        print("Colab opens notebooks only from GitHub and Drive, so these have no badges.")
