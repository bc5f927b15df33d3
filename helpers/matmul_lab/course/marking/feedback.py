"""How a cell is shown on a feedback page, and in Formgrader."""

from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CudaLexer, PythonLexer

from ..cell_magics import is_cuda


def numbered(source: str, **_: Any) -> str:
    """A cell as HTML, with the line numbers that a diagnosis cites."""
    lexer = CudaLexer if is_cuda(source) else PythonLexer
    lines = highlight(source, lexer(stripnl=False), HtmlFormatter(nowrap=True)).split("\n")[:-1]
    margin = '<span class="linenos" style="color:#767676;user-select:none">{:>3}  </span>'
    listing = "\n".join(margin.format(number) + line for number, line in enumerate(lines, 1))
    return f'<div class="highlight"><pre>{listing}</pre></div>'
