"""The files of `kernels/`."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..compiler.program import Defines
from ..errors import InputError
from ..files import KERNELS
from ..launch.kernel import Kernel, compile

Launcher = Callable[[Any, Any, Any], None]
Constants = Mapping[str, int]
C_TYPES = {"float32": "float", "float64": "double", "int32": "int"}  # what `T` may be


@functools.cache
def paths() -> dict[str, Path]:
    """Each file by its name, such as "matmul/naive" for `matmul/01_naive.cu`."""
    files = sorted(KERNELS.glob("*/*.cu*"))
    return {f"{path.parent.name}/{re.sub(r'^[0-9]+_', '', path.stem)}": path for path in files}


def source(name: str) -> str:
    """The text of one of the course's CUDA files."""
    path = paths().get(str(name).strip().lower())
    if path is None:
        raise InputError(f"The course has no file {name!r}. It has {', '.join(paths())}.")
    return path.read_text(encoding="utf-8")


def load(name: str, defines: Defines | None = None) -> Mapping[str, Kernel]:
    """Compile one of the course's files, and return its kernels by name."""
    return compile(source(name), defines)


def constants_of(text: str) -> Constants:
    """The whole numbers that a source defines."""
    return {name: int(value) for name, value in re.findall(r"#define +(\w+) +(\d+)", text)}
