"""What NVIDIA's tools made of the lessons' kernels, for a machine that has only clang.

That is the PTX of the Numba kernels, which the simulator then runs, and the listings of machine
code.
"""

import functools
import gzip
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import Unsupported
from ..results.assembly import Assembly, Statement
from .fingerprints import digest, node_lines
from .numba_functions import Function
from .program import Program, Ptx, Variable

FILE = Path(__file__).with_name("recorded.json.gz")
FORMAT = 1
_OWN_LINE = re.compile(r"((?:\.loc|inlined_at)\s+1\s+)(\d+)")  # the kernel's file is the first
Entry = dict[str, Any]


@functools.cache
def contents() -> Entry:
    """The format, the `tools` that were used, and the `entries` by key."""
    return dict(json.loads(gzip.decompress(FILE.read_bytes())))


def key_of_ptx(fingerprint: str, types: Sequence[object], checking: bool) -> str:
    return digest("ptx", fingerprint, types, checking)


def key_of_assembly(program: Program, gpu: str) -> str:
    lines = [line.strip() for line in program.source.rstrip().split("\n")]
    return digest("assembly", program.fingerprint, lines, gpu)


def ptx(key: str, function: Function) -> Ptx:
    """It has the function's own line numbers, wherever that now stands in its cell."""
    if not (entry := contents()["entries"].get(key)):
        raise Unsupported(
            f"Numba needs NVIDIA's compiler for `{function.__name__}`, and the compiler here is "
            "clang. Only the lessons' own Numba kernels and worked solutions run, from a "
            "recording. Write this one in CUDA C++, or use Linux or Google Colab."
        )
    variables = (Variable(**{**v, "shape": tuple(v["shape"])}) for v in entry["variables"])
    now = dict(zip(entry["lines"], node_lines(function), strict=True))
    text = _OWN_LINE.sub(lambda old: f"{old[1]}{now.get(int(old[2]), 0)}", entry["text"])
    return Ptx(text, entry["entry"], entry["file"], tuple(variables))


def assembly(program: Program, gpu: str) -> Assembly | None:
    if not (entry := contents()["entries"].get(key_of_assembly(program, gpu))):
        return None
    columns = (tuple(Statement(**s) for s in entry[column]) for column in ("ptx", "machine_code"))
    origin = (
        f"This is a recording of what {contents()['tools']['cuda']} made: there is only clang here."
    )
    return Assembly(program.name, program.source, gpu, next(columns), next(columns), origin)
