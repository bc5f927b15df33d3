"""Launchers for the kernels that look at alignment, or that split their sums among blocks."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from ..launch import devices
from ..launch.arrays import address, scratch
from ..launch.kernel import Kernel, cdiv, siblings_of
from ..runtime.specs import H100
from .sources import C_TYPES, Constants, Launcher, constants_of, course_kernel

LEAST_SHARE = 16  # phases: a shorter share would spend its time on starting and storing
_PIECE, _MOST_PIECES = 16384, 1024  # elements of a row, and pieces to a row
_ENOUGH_ROWS = 4096  # to keep a GPU busy with a block for each


def multiprocessors() -> int:
    """This GPU's; with none, an H100's, so that a launch is the one that was recorded."""
    gpu = devices.gpu()
    return (gpu.spec if gpu else H100).multiprocessors


def persistent_blocks(tiles: int, most: int) -> int:
    """The fewest blocks that get through these tiles in as few rounds as `most` would."""
    return cdiv(tiles, cdiv(tiles, most))


def threads_of(c: Constants) -> int:
    """The threads of a block in which each has a register tile."""
    return c["BM"] * c["BN"] // (c["TM"] * c["TN"])


def is_aligned(A: Any, B: Any, C: Any, elements: int) -> bool:
    """Whether the matrices start on 16 bytes, and have rows that are a multiple of `elements`."""
    return (
        not (A.shape[1] | B.shape[1]) % elements and not (address(A) | address(B) | address(C)) % 16
    )


def _by_width(kernel: Kernel) -> Callable[[int], Mapping[str, Kernel]]:
    """The kernels of a source for loads of a given width, compiled when they are first needed."""
    return functools.cache(lambda width: siblings_of(kernel, WIDTH=width))


def pipelined(kernel: Kernel) -> Launcher:
    c, variant = constants_of(kernel), _by_width(kernel)
    threads = threads_of(c)

    def launch(A: Any, B: Any, C: Any) -> None:
        (M, K), N = A.shape, B.shape[1]
        fitting = kernel if is_aligned(A, B, C, c["WIDTH"]) else variant(1)[kernel.name]
        fitting[cdiv(M, c["BM"]) * cdiv(N, c["BN"]), threads](A, B, C, M, N, K)

    return launch


def stream_k(kernel: Kernel, least_share: int = LEAST_SHARE) -> Launcher:
    """Whole waves of tiles go to `pipelined`, and those left over are shared out."""
    c, variant = constants_of(kernel), _by_width(kernel)
    BM, BN, threads = c["BM"], c["BN"], threads_of(c)
    slots = 2 * multiprocessors()

    # At the usual size, `pipelined` keeps the register tile that is best for it.
    tile = {} if BM == BN == 128 else {name: c[name] for name in ("BM", "BN", "BK", "TM", "TN")}

    @functools.cache
    def whole_tiles(dtype: Any, width: int) -> tuple[Kernel, int]:
        defines = {"T": C_TYPES[dtype.name], "WIDTH": width, **tile}
        plain = course_kernel("matmul/pipelined", **defines)
        return plain, threads_of(constants_of(plain))

    def launch(A: Any, B: Any, C: Any) -> None:
        (M, K), N = A.shape, B.shape[1]
        width = c["WIDTH"] if is_aligned(A, B, C, c["WIDTH"]) else 1
        tiles = cdiv(M, BM) * cdiv(N, BN)
        rest = tiles % slots
        total = rest * max(1, cdiv(K, c["BK"]))
        if total >= 2**30:  # too many to count in an int
            rest = 0
        if skip := tiles - rest:
            plain, plain_threads = whole_tiles(A.dtype, width)
            plain[skip, plain_threads](A, B, C, M, N, K)
        if rest:
            kernels, share = variant(width), max(cdiv(total, slots), least_share)
            blocks = cdiv(total, share)
            spare = scratch((blocks, BM, BN), A.dtype, like=A)
            kernels["stream_k"][blocks, threads](A, B, C, M, N, K, spare, skip, share, total)
            grid = (rest, cdiv(BM * BN, width * 256))
            kernels["add_shares"][grid, 256](C, M, N, K, spare, skip, share)

    return launch


def row_pieces(kernel: Kernel, piece: int = _PIECE) -> Launcher:
    threads = constants_of(kernel)["THREADS"]
    add_pieces = functools.cache(lambda: siblings_of(kernel)["add_pieces"])

    def launch(A: Any, x: Any, y: Any) -> None:
        M, N = A.shape
        if M >= _ENOUGH_ROWS or piece >= N:
            return kernel[M, threads](A, x, y, M, N, N)
        length = piece * cdiv(N, piece * _MOST_PIECES)
        pieces = cdiv(N, length)
        parts = scratch((pieces, M), A.dtype, like=A)
        kernel[(M, pieces), threads](A, x, parts, M, N, length)
        add_pieces()[cdiv(M, 64), 64](parts, y, M, pieces)

    return launch
