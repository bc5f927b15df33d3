"""How each of the course's kernels is launched."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ..compiler.fingerprints import of_cpp
from ..errors import InputError, LaunchError
from ..launch.arrays import call_with_tensors, has_tensors
from ..launch.kernel import Kernel, cdiv, trusted
from . import hopper, parts, pipelines, vectors
from .sources import Constants, Launcher, constants_of, load, source

Shape = tuple[Any, Any, int]  # a grid, a block, and bytes of dynamic shared memory


def _cover(columns: int, rows: int, size: int, shared_bytes: int = 0) -> Shape:
    return (cdiv(columns, size), cdiv(rows, size)), (size, size), shared_bytes


def _tiles(M: int, N: int, c: Constants) -> Shape:
    return _cover(N, M, c["TILE"])


def _columns(M: int, N: int, c: Constants) -> Shape:
    return _tiles(M, N, c)[0], (c["TILE"], c["TILE"] // c["ROWS"]), 0


def _register_tiles(M: int, N: int, c: Constants) -> Shape:
    return (cdiv(N, c["BN"]), cdiv(M, c["BM"])), pipelines.threads_of(c), 0


def _fragments(M: int, N: int, c: Constants) -> Shape:
    return (cdiv(N, c["BN"]), cdiv(M, c["BM"])), 32 * c["BM"] * c["BN"] // (c["WM"] * c["WN"]), 0


# The launch shape of each plain kernel, from the output's size and the source's own constants.
_SHAPES: dict[str, Callable[[int, int, Constants], Shape]] = {
    "matmul/naive": lambda M, N, c: _cover(N, M, 16),
    "matmul/naive_in_memory": lambda M, N, c: _cover(N, M, 16),
    "matmul/naive_rows": lambda M, N, c: _cover(M, N, 16),
    "matmul/tiled_whole": _tiles,
    "matmul/tiled": _tiles,
    "matmul/tiled_transposed": _tiles,
    "matmul/tiled_dynamic": lambda M, N, c: _cover(N, M, 16, 2 * 16 * 16 * 4),
    "matmul/coarsened": _columns,
    "matmul/register_tiles": _register_tiles,
    "matmul/wide_loads": _register_tiles,
    "matmul/transposed_a": _register_tiles,
    "matmul/warp_tiles": _register_tiles,
    "matmul/double_buffered": _register_tiles,
    "matvec/thread_per_row": lambda M, N, c: (cdiv(M, 256), 256, 0),
    "matvec/shared_x": lambda M, N, c: (cdiv(M, c["TILE"]), c["TILE"], 0),
    "matvec/block_tree": lambda M, N, c: (cdiv(M, c["ROWS"]), (c["WIDTH"], c["ROWS"]), 0),
    "matvec/warp_per_row": lambda M, N, c: (cdiv(M, 8), (32, 8), 0),
    "tensor/wmma_direct": lambda M, N, c: (_cover(N, M, 16)[0], 32, 0),
    "tensor/wmma_tiled": _fragments,
}
# The kernels whose launchers have more to do.
_OTHERS: dict[str, Callable[[Kernel], Launcher]] = {
    "matmul/pipelined": pipelines.pipelined,
    "matmul/stream_k": pipelines.stream_k,
    "matmul/split_k": parts.launcher,
    "matvec/row_pieces": pipelines.row_pieces,
    "matvec/short_rows": vectors.short_rows,
    "tensor/mma_swizzled": parts.launcher,
    "tensor/mma_stages": parts.launcher,
    "hopper/tma": hopper.tma,
    "hopper/wgmma": hopper.wgmma,
    "hopper/producer_consumer": hopper.producer_consumer,
    "hopper/persistent": hopper.persistent,
    "hopper/any_tile": parts.launcher,
}
NAMES = (*_SHAPES, *_OTHERS)


def _plain(name: str, kernel: Kernel) -> Launcher:
    constants, shape_of = constants_of(kernel), _SHAPES[name]

    def launch(A: Any, B: Any, out: Any) -> None:
        sizes = (A.shape[0], *B.shape[1:], A.shape[1])  # M, N, K for matmul; M, N for matvec
        grid, block, shared_bytes = shape_of(sizes[0], sizes[1], constants)
        kernel[grid, block](A, B, out, *sizes, shared_bytes=shared_bytes)

    return launch


def _shape(array: Any) -> tuple[int, ...]:
    return getattr(array, "shape", ())


def launcher_for(name: str, kernel: Kernel) -> Launcher:
    """A launcher that launches `kernel` as the course launches its kernel `name`."""
    unchecked = _OTHERS[name](kernel) if name in _OTHERS else _plain(name, kernel)
    axes = 1 if name.startswith("matvec/") else 2

    def launch(A: Any, B: Any, out: Any) -> None:
        a, b, c = _shape(A), _shape(B), _shape(out)
        result = (*a[:1], *b[1:])
        if (len(a), len(b), a[1:]) != (2, axes, b[:1]) or c not in (result, (math.prod(result),)):
            wanted = "(M, K), (K, N) and (M, N)" if axes == 2 else "(M, N), (N,) and (M,)"
            raise LaunchError(
                f"The shapes do not match: `{kernel.name}` needs arrays of {wanted}, and was "
                f"given {a}, {b} and {c}."
            )
        if has_tensors((A, B, out)):
            return call_with_tensors(unchecked, kernel.name, (A, B, out), lambda abc: abc[2:])
        unchecked(A, B, out)

    launch.__name__ = kernel.name
    return launch


def _name_of(kernel: str | Kernel) -> str:
    if isinstance(kernel, Kernel):
        found = [name for name in NAMES if name.split("/")[1] == kernel.name]
        name = found[0] if found else kernel.name
    else:
        name = str(kernel).strip().lower()
    if name not in NAMES:
        raise InputError(f"The course has no launcher {name!r}. It has {', '.join(NAMES)}.")
    return name


def _launcher(file: str, kernel: Kernel, is_unchanged: bool, has_defines: bool) -> Launcher:
    # A kernel that is tested as it stands, or that asserts its needs, need not be tried first.
    is_safe = file == "matmul/pipelined" or (not has_defines and file != "matmul/tiled_whole")
    launch = launcher_for(file, trusted(kernel, is_safe and is_unchanged))
    vars(launch)["is_course_kernel"] = is_safe and is_unchanged
    return launch


@functools.lru_cache(maxsize=1024)
def _course_launcher(file: str, **defines: Any) -> Launcher:
    return _launcher(file, load(file, defines)[file.split("/")[1]], True, bool(defines))


def launcher(name: str | Kernel, **defines: Any) -> Launcher:
    """A launcher for one of the course's kernels, such as `launcher("matmul/tiled", TILE=32)`.

    In place of a name it takes your own copy of that kernel, such as a lesson's cell has made.
    """
    file = _name_of(name)
    if not isinstance(name, Kernel):
        return _course_launcher(file, **defines)
    is_unchanged = of_cpp(name.source) == of_cpp(source(file))
    kernel = name.with_defines(**defines) if defines else name
    return _launcher(file, kernel, is_unchanged, bool(defines))
