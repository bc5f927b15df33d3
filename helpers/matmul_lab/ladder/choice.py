"""Which of the course's kernels suits a shape, a type and a device."""

from typing import Any

import numpy as np

from ..launch import devices
from ..launch.arrays import DeviceArray, as_buffer
from ..launch.kernel import cdiv
from .catalog import launcher
from .pipelines import LEAST_SHARE, is_aligned, multiprocessors
from .sources import C_TYPES, Launcher

# The settings that a sweep found best on an H100, for half-size tiles.
_SMALL = {"BM": 64, "TN": 8, "BK": 16, "BY_COLUMNS": 1, "UNROLL": 7}
_DOUBLES = {"BM": 64, "TN": 8}  # a double takes two registers
_MOST_ROWS = 65535 * 128  # a grid has at most 65535 blocks along y


def _turns(tiles: int, units: int) -> int:
    """The tiles of the busiest multiprocessor. After the first few, they come two at a time."""
    return 1 if tiles <= units else 2 * cdiv(tiles, 2 * units)


def _nanoseconds(M: int, N: int, K: int, units: int) -> dict[str, float]:
    """Rough times, from what one of an H100's multiprocessors takes for one k of one tile."""
    tiles = cdiv(M, 128) * cdiv(N, 128)
    shares = min(2 * units, tiles * K / (8 * LEAST_SHARE))
    times = {
        "large": _turns(tiles, units) * K * 79.0,
        "small": _turns(cdiv(M, 64) * cdiv(N, 128), units) * K * 49.0,
        "split": max(tiles / units * K, LEAST_SHARE * 8) * 80.0 + 6000 + 32 * shares,
    }
    if M <= 65535 * 32 and max((M + 32) * K, (K + 32) * N, (M + 32) * N) < 2**31:
        times["tiled"] = cdiv(cdiv(M, 32) * cdiv(N, 32), units) * K * 30.0
    return times


def _halves(A: Any, B: Any, C: Any) -> None:
    gpu, (M, K) = devices.running_gpu(), A.shape
    on_host = any(isinstance(each, np.ndarray) for each in (A, B, C))
    if gpu and gpu.spec.arch == 90 and K and not on_host and is_aligned(A, B, C, 8):
        return launcher("hopper/persistent")(A, B, C)
    if M <= _MOST_ROWS:
        return launcher("tensor/wmma_tiled")(A, B, C)
    for start in range(0, M, _MOST_ROWS):
        a, c = (DeviceArray(as_buffer(array).rows(start, start + _MOST_ROWS)) for array in (A, C))
        launcher("tensor/wmma_tiled")(a, B, c)


def for_matmul(M: int, N: int, K: int, dtype: np.dtype[Any]) -> Launcher:
    if dtype == np.float16:
        return _halves
    T, times = C_TYPES[dtype.name], _nanoseconds(M, N, K, multiprocessors())
    best = min(times, key=times.__getitem__)
    if best == "tiled":
        return launcher("matmul/tiled", T=T, TILE=32)
    if T == "double":
        return launcher("matmul/pipelined", T=T, **_DOUBLES)
    if best == "split":
        return launcher("matmul/stream_k", T=T)
    return launcher("matmul/pipelined", T=T, **(_SMALL if best == "small" else {}))


def for_matvec(N: int, dtype: np.dtype[Any]) -> Launcher:
    name = "matvec/row_pieces" if N >= 4096 else "matvec/warp_per_row"
    return launcher(name, T=C_TYPES[dtype.name])
