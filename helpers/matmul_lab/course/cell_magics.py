"""Find a cell's magic, such as `%%cuda`, below the comments and blank lines that may come first.

IPython looks only at a cell's first line, and drops the blank lines above it, which would put
every line number out of step with the page.
"""

import re
from typing import NamedTuple

_MAGIC = re.compile(r"\s*%%(cuda\w*|cu|gpu_only|needs)(?:\s|$)")
_DIRECTIVE = re.compile(r"\s*#(?:include|define|undef|pragma|if|ifdef|ifndef|elif|else|endif)\b")
_COMMENTS = re.compile(r"(?:\s|#.*|//.*|/\*[\s\S]*?\*/)*+")


class Magic(NamedTuple):
    name: str
    lines_above: int
    is_below_code: bool


def find(lines: list[str]) -> Magic | None:
    """The course's magic that a cell is meant for, if any."""
    for index, line in enumerate(lines):
        if found := _MAGIC.match(line.removeprefix("\ufeff")):
            above = "".join(lines[:index]).removeprefix("\ufeff")
            if _COMMENTS.fullmatch(above):
                return Magic(found[1], index, False)
            is_quoted = '"""' in above or "'''" in above or above.lstrip().startswith("%%")
            return None if is_quoted else Magic(found[1], index, True)
    return None


def is_cuda(source: str) -> bool:
    """Whether a cell holds CUDA C++."""
    magic = find(source.splitlines(keepends=True))
    return magic is not None and magic.name.startswith("cu")


def lift(lines: list[str]) -> list[str]:
    """A cell with its magic moved to the top. All the code below keeps its line numbers."""
    if (magic := find(lines)) is None:
        return lines
    if magic.is_below_code:
        message = (
            f"%%{magic.name} is on line {magic.lines_above + 1}, but only comments can stand "
            "above it. Move it to the top, or put that code in another cell."
        )
        return [f"raise __import__('matmul_lab').InputError({message!r})\n"]
    is_cpp = magic.name.startswith("cu")
    above, (own, *below) = lines[: magic.lines_above], lines[magic.lines_above :]
    above = [line if is_cpp and _DIRECTIVE.match(line) else "\n" for line in above]
    return [own.removeprefix("\ufeff").lstrip(), *above, *below]
