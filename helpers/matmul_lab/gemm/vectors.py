"""Which kernel suits a matrix times a vector, and how it is launched."""

from typing import Any

from ..launch.arrays import address, workspace
from ..launch.kernel import Kernel, Prepared, cdiv
from ..runtime.memory import Buffer, DType
from ..runtime.specs import WARP, GpuSpec
from .forms import WIDEST_LOAD
from .parts import Run, adder, c_type
from .sources import Launcher, constants_of, course_kernel

_THREADS = 256
_LOADS_A_LANE = 5  # at most, until a row has a whole warp
_TURN = 2048  # elements that a block of row_pieces takes in one turn
_SHORTEST_PIECE, _LONGEST_PIECE, _MOST_PIECES = 2 * _TURN, 8 * _TURN, 1024
_ENOUGH_ROWS = 32  # for each multiprocessor, to keep it busy with a block for each


def _in_pieces(M: int, N: int, dtype: DType, units: int) -> Run:
    kernel = course_kernel("matvec/row_pieces", T=c_type(dtype))
    threads = constants_of(kernel)["THREADS"]
    is_busy = _ENOUGH_ROWS * units <= M or (2 * units <= M and N <= 2 * _LONGEST_PIECE)
    if is_busy or N <= _LONGEST_PIECE:
        return Prepared(kernel, M, threads, (M, N, N))
    length = min(max(M * N // (4 * units * _TURN) * _TURN, _SHORTEST_PIECE), _LONGEST_PIECE)
    length *= cdiv(N, length * _MOST_PIECES)
    pieces = cdiv(N, length)
    multiply = Prepared(kernel, (M, pieces), threads, (M, N, length))
    add = adder(M, pieces, dtype, is_aligned=False)

    def run(a: Buffer, x: Buffer, y: Buffer) -> None:
        multiply(a, x, results := workspace((pieces, M), dtype, like=y))
        add(results, y)

    return run


def prepare(M: int, N: int, dtype: DType, is_aligned: bool, spec: GpuSpec) -> Run:
    """The launches of an M x N matrix times a vector. `is_aligned` is of where both start."""
    warps = spec.multiprocessors * spec.warps
    if N >= 2 * _TURN or (N >= _TURN and warps > 8 * M):
        return _in_pieces(M, N, dtype, spec.multiprocessors)
    width, lanes = 4 if is_aligned and N % 4 == 0 else 1, 1
    while lanes < min(WARP, N / width) and (
        _LOADS_A_LANE * lanes * width < N or 2 * M * lanes < WARP * warps
    ):
        lanes *= 2
    if (lanes, width) == (WARP, 1):
        kernel = course_kernel("matvec/warp_per_row", T=c_type(dtype))
    else:
        kernel = course_kernel("matvec/short_rows", T=c_type(dtype), LANES=lanes, WIDTH=width)
    return Prepared(kernel, cdiv(M, _THREADS // lanes), (lanes, _THREADS // lanes), (M, N))


def short_rows(kernel: Kernel) -> Launcher:
    lanes, width = kernel.constant("LANES"), kernel.constant("WIDTH")

    def launch(A: Any, x: Any, y: Any) -> None:
        M, N = A.shape
        is_aligned = N % width == 0 and (address(A) | address(x)) % WIDEST_LOAD == 0
        fitting = kernel if is_aligned else kernel.with_defines(WIDTH=1)
        fitting[cdiv(M, _THREADS // lanes), (lanes, _THREADS // lanes)](A, x, y, M, N)

    return launch
