"""What a stored output needs on a web page: words for a picture, and labels for a narrow screen."""

import base64
import io
import re
from collections.abc import Iterator

from nbformat import NotebookNode

_KERNEL = re.compile(r"%%cuda|@cuda\.jit|__global__")
_FIGURE = re.compile(r"<Figure: (.+)>", re.DOTALL)


def _of_kind(cell: NotebookNode, kind: str) -> Iterator[NotebookNode]:
    return (output for output in cell.get("outputs", ()) if kind in output.get("data", ()))


def _description(output: NotebookNode) -> str:
    """The titles that a figure of ours keeps in its PNG, or else what it calls itself."""
    from PIL import Image

    try:
        about = Image.open(io.BytesIO(base64.b64decode(output.data["image/png"]))).info
    except (OSError, ValueError):  # it is no picture
        about = {}
    named = _FIGURE.fullmatch(output.data.get("text/plain", ""))
    return str(about.get("Description") or (named[1] if named else "A figure from the code above"))


def describe_pictures(cell: NotebookNode) -> None:
    """Put alt text where the decks' template looks for it, and where myst-nb does.

    A figure that a cell draws for itself is described by `alt` in the cell's metadata.
    """
    pictures = list(_of_kind(cell, "image/png"))
    for output in pictures:
        output.metadata.setdefault("alt", cell.metadata.get("alt") or _description(output))
    if pictures:
        options = cell.metadata.setdefault("mystnb", {}).setdefault("image", {})
        options.setdefault("alt", "; ".join(output.metadata.alt for output in pictures))


def number_kernel(cell: NotebookNode) -> None:
    """Have myst-nb number a kernel's lines, which diagnoses cite. `pieces.js` does so in a deck."""
    if cell.cell_type == "code" and _KERNEL.search(cell.source):
        cell.metadata.setdefault("mystnb", {}).setdefault("number_source_lines", True)


def label_listings(cell: NotebookNode) -> None:
    """Give each count beside a kernel's source its heading, so that it can leave its column."""
    from bs4 import BeautifulSoup

    for output in _of_kind(cell, "text/html"):
        page = BeautifulSoup(output.data["text/html"], "html.parser")
        for table in page.select('table:has(td:last-child[style*="text-indent"])'):
            table["class"] = "listing"
            headings = [heading.get_text(" ") for heading in table.select("th")]
            for row in table.select("tr"):
                for heading, count in zip(headings, row.select("td"), strict=False):
                    if heading:
                        count["data-heading"] = heading
            output.data["text/html"] = str(page)
