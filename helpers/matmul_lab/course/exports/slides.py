"""A reveal.js deck for each lesson, from its slide metadata. `web/deck.js` makes the slides fit."""

import html
import re
import shutil
from pathlib import Path
from urllib.parse import quote

from nbformat import NotebookNode

from ...display.progress import Progress
from .. import cell_magics, lessons
from .own import name_of
from .publishing import TEMPLATES, mathjax, pages, read, require, staged

_OUR_ASSETS = ("deck.css", "pieces.js", "layout.js", "deck.js")
_LESSON_LINK = re.compile(r"(\]\((?:\./)?\d\d[a-z]?_[\w-]+)\.ipynb(?=[)#\s])")


def export(folder: Path, extra: Path | None = None) -> None:
    """Write the decks, an index of them and the scripts that they need to a new or empty folder."""
    require("nbconvert")
    reveal, mathematics = require("sphinx_revealjs") / "_static" / "revealjs", mathjax()
    from nbconvert import SlidesExporter

    exporter = SlidesExporter(
        template_file="deck.html.j2",
        extra_template_paths=[str(TEMPLATES)],
        reveal_url_prefix="assets/reveal",
        reveal_theme="white",
        mathjax_url=f"assets/{mathematics.name}",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    with Progress("Making slides"), staged(folder) as out:
        unused = shutil.ignore_patterns("*.map", "*.esm.js", "highlight", "markdown")
        shutil.copytree(reveal, out / "assets" / "reveal", ignore=unused)
        shutil.copyfile(mathematics, out / "assets" / mathematics.name)
        for name in _OUR_ASSETS:
            shutil.copyfile(TEMPLATES / name, out / "assets" / name)
        items = []
        for heading, part in lessons.by_part(pages(extra)).items():
            items.append(f"<h2>{heading}</h2><ul>")
            for lesson in part:
                notebook, page = _for_a_deck(lesson), f"{Path(name_of(lesson)).stem}.html"
                (out / page).write_text(exporter.from_notebook_node(notebook)[0], encoding="utf-8")
                title = html.escape(notebook.metadata.title)
                items.append(f'<li><a href="{quote(page)}">{title}</a></li>')
            items.append("</ul>")
        index = (TEMPLATES / "decks.html").read_text(encoding="utf-8")
        index = index.replace("<!-- decks -->", "\n".join(items))
        (out / "index.html").write_text(index, encoding="utf-8")


def _for_a_deck(lesson: Path) -> NotebookNode:
    """The lesson with a title, its CUDA marked as such, and its links leading to decks."""
    notebook = read(lesson)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _LESSON_LINK.sub(r"\1.html", cell.source)
            if heading := re.match(r"# (.+)", cell.source):
                notebook.metadata.setdefault("title", heading[1])
        elif magic := cell_magics.find(cell.source.splitlines(keepends=True)):
            cell.metadata.magics_language = "cuda" if magic.name.startswith("cuda") else "python"
    notebook.metadata.setdefault("title", lesson.stem)
    return notebook
