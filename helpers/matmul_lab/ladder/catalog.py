"""The files of `kernels/`, and how each kernel is launched."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..compiler.program import Defines
from ..errors import InputError
from ..files import KERNELS
from ..launch.kernel import Kernel, cdiv, compile

Launcher = Callable[[Any, Any, Any], None]
Shape = tuple[Any, Any, int]  # a grid, a block, and bytes of dynamic shared memory
Constants = Mapping[str, int]


@functools.cache
def paths() -> dict[str, Path]:
    """Each file by its name, such as "matmul/naive" for `matmul/01_naive.cu`."""
    files = sorted(KERNELS.glob("*/*.cu"))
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


def _cover(columns: int, rows: int, size: int, shared_bytes: int = 0) -> Shape:
    return (cdiv(columns, size), cdiv(rows, size)), (size, size), shared_bytes


def _tiles(M: int, N: int, constants: Constants) -> Shape:
    return _cover(N, M, constants["TILE"])


# The launch shape of each kernel, from the output's size and the source's own constants.
_SHAPES: dict[str, Callable[[int, int, Constants], Shape]] = {
    "matmul/naive": lambda M, N, c: _cover(N, M, 16),
    "matmul/naive_in_memory": lambda M, N, c: _cover(N, M, 16),
    "matmul/naive_rows": lambda M, N, c: _cover(M, N, 16),
    "matmul/tiled_whole": _tiles,
    "matmul/tiled": _tiles,
    "matmul/tiled_transposed": _tiles,
    "matmul/tiled_dynamic": lambda M, N, c: _cover(N, M, 16, 2 * 16 * 16 * 4),
    "matvec/thread_per_row": lambda M, N, c: (cdiv(M, 256), 256, 0),
    "matvec/shared_x": lambda M, N, c: (cdiv(M, c["TILE"]), c["TILE"], 0),
    "matvec/block_tree": lambda M, N, c: (cdiv(M, c["ROWS"]), (c["WIDTH"], c["ROWS"]), 0),
    "matvec/warp_per_row": lambda M, N, c: (cdiv(M, 8), (32, 8), 0),
}
NAMES = tuple(_SHAPES)


def launcher_for(name: str, kernel: Kernel) -> Launcher:
    """A launcher that gives `kernel` the launch shape of the course's kernel `name`."""
    constants = {k: int(v) for k, v in re.findall(r"#define +(\w+) +(\d+)", kernel.source)}
    shape_of = _SHAPES[name]

    def launch(A: Any, B: Any, out: Any) -> None:
        sizes = (A.shape[0], *B.shape[1:], A.shape[1])  # M, N, K for matmul; M, N for matvec
        grid, block, shared_bytes = shape_of(sizes[0], sizes[1], constants)
        kernel[grid, block](A, B, out, *sizes, shared_bytes=shared_bytes)

    launch.__name__ = kernel.name
    return launch


@functools.cache
def launcher(name: str, **defines: Any) -> Launcher:
    """A launcher for one of the course's kernels, such as `launcher("matmul/tiled", TILE=32)`."""
    name = str(name).strip().lower()
    if name not in _SHAPES:
        raise InputError(f"The course has no launcher {name!r}. It has {', '.join(_SHAPES)}.")
    (kernel,) = load(name, defines).values()
    return launcher_for(name, kernel)
