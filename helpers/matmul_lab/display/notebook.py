"""Show things in a notebook so that `pytest --nbval` compares what it should, and no more.

What differs between machines, such as a time, goes into HTML between two marker comments, which
the one sanitize rule removes. Its plain-text twin is constant.
"""

import html
import sys
from collections.abc import Hashable, Sequence
from typing import Any

VARIES = ("<!--varies-->", "<!--/varies-->")
NOT_COMPARED = {"matmul_lab": "varies"}  # the metadata of an output that `record` must keep
AMBER = "#E69F00"
Bundle = dict[str, Any]
# Fixed-width type that wraps between words. JupyterLab's own style breaks a line at any letter.
WRAPPED = "font-family:monospace;white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere"
_warned: set[Hashable] = set()  # since the running cell started


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def publish(bundle: Bundle, **options: Any) -> Any:
    from IPython.display import display

    return display(bundle, raw=True, **options)


def varying(markup: str) -> str:
    return markup.join(VARIES)


def block(text: str, style: str = "") -> str:
    """Text as it is, in fixed-width type."""
    return f'<pre style="{WRAPPED};margin:0;{style}">{html.escape(text)}</pre>'


def remark(text: str) -> str:
    """A quiet line of small print."""
    return (
        f'<div style="opacity:0.75;font-size:90%;white-space:pre-wrap">{html.escape(text)}</div>'
        if text
        else ""
    )


def panel(colour: str, markup: str) -> str:
    return f'<div style="border-left:4px solid {colour};padding:2px 10px">{markup}</div>'


def table(rows: Sequence[Sequence[str]]) -> str:
    """An HTML table whose first row is its heading."""
    cells = [
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    ]
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>"


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def aside(text: str) -> None:
    """Tell the learner something that only some machines have to say.

    nbval compares an output as it first appears, so this one starts empty and is then filled in.
    """
    if in_notebook():
        handle = publish({}, display_id=True)
        handle.update({"text/html": remark(text)}, raw=True, metadata={"matmul_lab": "aside"})
    else:
        print(text, file=sys.stderr)


def _warning(text: str) -> str:
    return panel(AMBER, "<b>Warning</b>" + block(text))


def warn(text: str, about: Hashable = None) -> None:
    """Say that what follows may mislead: on any machine, and once in a cell."""
    if (text, about) in _warned:
        return
    _warned.add((text, about))
    if in_notebook():
        publish({"text/plain": text, "text/html": _warning(text)})
    else:
        print(f"Warning: {text}", file=sys.stderr)


def forget_warnings() -> None:
    _warned.clear()


class Shown:
    """A result that is text at a prompt, and HTML in a notebook."""

    def __init__(self, text: str, markup: str | None = None, summary: str | None = None) -> None:
        """With a `summary`, the content varies between machines and nbval compares only that."""
        self._text, self._markup, self._summary = text, markup or block(text), summary

    def under(self, warning: str) -> "Shown":
        """The same with a warning above it, if there is one."""
        if not warning:
            return self
        summary = self._summary and f"{warning}\n{self._summary}"
        return Shown(f"{warning}\n{self._text}", _warning(warning) + self._markup, summary)

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        if self._summary is None or not in_notebook():
            return {"text/plain": self._text, "text/html": self._markup}
        return {"text/plain": self._summary, "text/html": varying(self._markup)}
