"""How a cell is shown on a feedback page, and in Formgrader."""

import html
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CudaLexer, PythonLexer

from ..cell_magics import is_cuda
from ..labs.notebooks import FILE_MAGIC


def numbered(source: str, **_: Any) -> str:
    """A cell as HTML, with the line numbers that a diagnosis cites."""
    lexer, heading = CudaLexer if is_cuda(source) else PythonLexer, ""
    if source.startswith(FILE_MAGIC):  # a file, whose lines have their own numbers
        name, source = source.removeprefix(FILE_MAGIC).rstrip().partition("\n")[::2]
        lexer = PythonLexer if name.endswith(".py") else CudaLexer
        heading = f"<b>{html.escape(name)}</b>\n"
    lines = highlight(source, lexer(stripnl=False), HtmlFormatter(nowrap=True)).split("\n")[:-1]
    margin = '<span class="linenos" style="color:#767676;user-select:none">{:>3}  </span>'
    listing = "\n".join(margin.format(number) + line for number, line in enumerate(lines, 1))
    return f'<div class="highlight"><pre>{heading}{listing}</pre></div>'
