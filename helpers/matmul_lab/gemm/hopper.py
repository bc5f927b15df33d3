"""Launchers for the Hopper kernels, which take their matrices as tensor maps."""

from typing import Any

from ..launch.kernel import Kernel, cdiv
from ..launch.tensor_maps import tensor_map
from .pipelines import multiprocessors, persistent_blocks
from .sources import Launcher, constants_of

_BOX = (64, 64)
_STAGE = 6 * 64 * 64 * 2  # bytes: two boxes of A and four of B
_EXTRA = 2048  # bytes, for the barriers and for lining the tiles up


def tma(kernel: Kernel) -> Launcher:
    def launch(A: Any, B: Any, C: Any) -> None:
        (M, K), N = A.shape, B.shape[1]
        maps = tensor_map(A, (128, 40)), tensor_map(B, (32, 136))
        shared_bytes = 2 * (128 * 40 + 32 * 136) * 2 + _EXTRA
        kernel[(cdiv(N, 128), cdiv(M, 128)), 128](*maps, C, M, N, K, shared_bytes=shared_bytes)

    return launch


def _block_per_tile(kernel: Kernel, threads: int, stages: int) -> Launcher:
    def launch(A: Any, B: Any, C: Any) -> None:
        (M, K), N = A.shape, B.shape[1]
        maps = tensor_map(A, _BOX, swizzle=True), tensor_map(B, _BOX, swizzle=True)
        grid = (cdiv(N, 256), cdiv(M, 128))
        kernel[grid, threads](*maps, C, M, N, K, shared_bytes=stages * _STAGE + _EXTRA)

    return launch


def wgmma(kernel: Kernel) -> Launcher:
    return _block_per_tile(kernel, 256, 2)


def producer_consumer(kernel: Kernel) -> Launcher:
    return _block_per_tile(kernel, 288, constants_of(kernel)["STAGES"])


def persistent(kernel: Kernel) -> Launcher:
    shared_bytes = constants_of(kernel)["STAGES"] * _STAGE + 8 * 2 * 16 * 64 * 2 + _EXTRA
    most_pairs = multiprocessors() // 2

    def launch(A: Any, B: Any, C: Any) -> None:
        (M, K), N = A.shape, B.shape[1]
        tiles = cdiv(M, 256) * cdiv(N, 256)
        pairs = persistent_blocks(tiles, most_pairs)
        a, b = tensor_map(A, _BOX, swizzle=True), tensor_map(B, _BOX, swizzle=True)
        c = tensor_map(C, (16, 64), swizzle=True)
        kernel[2 * pairs, 288](a, b, c, M, N, K, shared_bytes=shared_bytes)

    return launch
