"""The course as a static site, which Sphinx builds from the lessons' stored outputs."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from ...display.progress import Progress
from ...errors import SetupError
from .. import lessons
from .outputs import label_listings, number_kernel
from .own import name_of
from .publishing import TEMPLATES, mathjax, pages, read, require, staged


def _index(found: list[Path]) -> str:
    """The home page, with a table of contents for each part."""
    tables = (
        "\n".join(["```{toctree}", f':caption: "{heading}"', ":maxdepth: 1", ""])
        + "".join(f"\n{name_of(lesson)}" for lesson in part)
        + "\n```"
        for heading, part in lessons.by_part(found).items()
    )
    template = (TEMPLATES / "index.md").read_text(encoding="utf-8")
    return template.replace("<!-- lessons -->", "\n\n".join(tables))


def export(folder: Path, extra: Path | None = None) -> None:
    """Write the site to a new or empty folder. Sphinx's warnings go to standard error."""
    for package in ("sphinx", "myst_nb", "furo"):
        require(package)
    mathematics = mathjax()
    with staged(folder) as out, tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "html")
        (source / "static").mkdir(parents=True)
        shutil.copyfile(mathematics, source / "static" / "mathjax.js")
        shutil.copyfile(TEMPLATES / "site.css", source / "static" / "site.css")
        shutil.copyfile(TEMPLATES / "conf.py", source / "conf.py")
        (source / "index.md").write_text(_index(found := pages(extra)), encoding="utf-8")
        for lesson in found:
            notebook = read(lesson)
            for cell in notebook.cells:
                label_listings(cell)
                number_kernel(cell)
            nbformat.write(notebook, source / name_of(lesson))

        # Sphinx changes the logging and the docutils of its process, so it gets its own.
        sphinx = [sys.executable, "-m", "sphinx", "-q", "-b", "html", "-d", "cache"]
        with Progress("Building the site"):
            build = subprocess.run([*sphinx, str(source), str(built)], cwd=scratch)
        if build.returncode:
            raise SetupError("Sphinx could not build the site. Its own message is above.")
        shutil.copytree(built, out, dirs_exist_ok=True)
