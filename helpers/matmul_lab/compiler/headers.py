"""The course's own headers, `kernels/*/*.cuh`, which any source may include by file name."""

import re

from ..files import KERNELS
from .outline import device_header, tidy, without_comments

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([\w.-]+\.cuh)[">]', re.M)


def included_by(source: str) -> dict[str, str]:
    """The text of each header that the source includes, itself or through another, by name."""
    pending = _INCLUDE.findall(without_comments(source)) if ".cuh" in source else []
    paths = {path.name: path for path in sorted(KERNELS.glob("*/*.cuh"))} if pending else {}
    found: dict[str, str] = {}
    while pending:
        name = pending.pop(0)
        if name in paths and name not in found:
            found[name] = device_header(tidy(paths[name].read_text(encoding="utf-8")), paths)
            pending += _INCLUDE.findall(found[name])
    return found
