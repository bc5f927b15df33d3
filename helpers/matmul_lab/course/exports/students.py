"""`export students`: a copy of the checkout that may be handed out, or put in a public repository.

It names what goes in, so that nothing new leaks by default. The assignments stay behind, and so do
the tests and the history, which quote them.
"""

from pathlib import Path

from ...errors import InputError
from ...files import IS_CHECKOUT, NOTEBOOKS
from .. import lessons
from . import own
from .publishing import staged

_SHARED = (
    ".gitignore", "CHANGELOG.md", "LICENSE", "MANIFEST.in", "README.md", "environment.yml",
    "pyproject.toml", "start.py", "docs/*.*", "helpers/matmul_lab/**/*", "kernels/*/*.cu*",
    "labextension/**/*",
)  # fmt: skip


def export(folder: Path, extra: Path | None = None) -> None:
    """Write it into a new or empty folder."""
    if not IS_CHECKOUT:
        raise InputError(
            "This copies a checkout. The wheel that you have may be handed out as it is."
        )
    root = NOTEBOOKS.parent
    paths = (path for pattern in _SHARED for path in root.glob(pattern) if path.is_file())
    files = {p.relative_to(root): p.read_bytes() for p in paths if p.suffix != ".pyc"}
    for lesson in own.all_lessons(extra):
        notebook = own.read_to_export(lesson)
        own.add_setup(notebook, own.files_of(lesson, notebook))
        files[Path("notebooks", own.name_of(lesson))] = lessons.serialised(notebook)
    with staged(folder) as scratch:
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
