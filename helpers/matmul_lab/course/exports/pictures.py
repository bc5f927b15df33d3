"""Put a Markdown cell's pictures into its text, where Colab, Sphinx and reveal.js all find them."""

import base64
import html
import mimetypes
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from nbformat import NotebookNode

_TITLE = r"""(?:\s+(?:"[^"\n]*"|'[^'\n]*'))?"""
_PLACES = re.compile(
    rf"""
      ^[ ]*(?P<fence>`{{3,}}|~{{3,}})[^`\n]*\n(?s:.*?)^[ ]*(?P=fence)    # code is left as it is
    | (?P<ticks>`+)[^`\n].*?(?P=ticks)
    | !\[(?:[^\[\]]|\[[^\[\]]*\])*\]\(\s*
      (?P<inline> <[^>\n]*> | (?:[^()\n]|\([^()\n]*\))+? ){_TITLE}\s*\)
    | ^[ ]*\[[^\]\n]+\]:[ ]*(?P<defined> <[^>\n]*> | \S.*? ){_TITLE}[ \r]*$
    | <img\s(?:[^>]*?\s)?src\s*=\s*(?P<tag> "[^"]*" | '[^']*' | [^\s>]+ )
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_ATTACHMENT, _URL = "attachment:", re.compile(r"[a-z][a-z+.-]+:|//", re.IGNORECASE)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _attached(cell: NotebookNode, name: str) -> str | None:
    for kind, text in cell.get("attachments", {}).get(name, {}).items():
        is_plain = text.lstrip().startswith("<")  # as an SVG may be stored
        return (
            _data_url(kind, text.encode())
            if is_plain
            else f"data:{kind};base64,{''.join(text.split())}"
        )
    return None


def _stored(file: Path | None) -> str | None:
    kind = (mimetypes.guess_type(file)[0] or "") if file else ""
    return _data_url(kind, file.read_bytes()) if file and kind.startswith("image/") else None


def embed(cell: NotebookNode, find: Callable[[str], Path | None]) -> list[str]:
    """`find` gives the file of a name. Returns the pictures that were not found."""
    missing, used = [], set()

    def embedded(found: re.Match[str]) -> str:
        if (form := found.lastgroup) not in ("inline", "defined", "tag"):
            return found[0]
        written = found[form][1:-1] if found[form][0] in "<\"'" else found[form]
        if _URL.match(written) and not written.startswith(_ATTACHMENT):
            return found[0]
        plain = html.unescape(re.sub(r"\\([ ()_])", r"\1", written.removeprefix(_ATTACHMENT)))
        for name in (unquote(plain), plain, unquote(re.split("[?#]", plain)[0])):
            is_attached = written.startswith(_ATTACHMENT)
            if url := _attached(cell, name) if is_attached else _stored(find(name)):
                used.add(name if is_attached else "")
                start, end = (place - found.start() for place in found.span(form))
                return found[0][:start] + (f'"{url}"' if form == "tag" else url) + found[0][end:]
        if form != "defined":  # which may be an ordinary link
            missing.append(written)
        return found[0]

    cell.source = _PLACES.sub(embedded, cell.source)
    if used.issuperset(cell.get("attachments", ())):
        cell.pop("attachments", None)
    return missing
