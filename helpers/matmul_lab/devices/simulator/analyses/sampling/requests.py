"""What one access asks of the memory system, warp by warp."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ..counts.counting import BANKS, SECTOR, deepest, distinct, wavefronts_by_warp

SLICE = 512  # bytes in a row that one slice of L2 holds, as the times of histograms suggest
LINE = 128  # bytes: what a cache keeps under one tag
_SHARED_BITS = 12  # of the number of a line of shared memory
BLOCK_SHIFT = 44  # a key is a sampled block's number, above a sector's or an address


class Requests(NamedTuple):
    """The totals of some accesses, over all the warps of a block."""

    requests: float
    wavefronts: float  # steps in which each bank serves one word
    lines: float  # in shared memory: the parts into which a copy is cut, by the lines at both ends
    sectors: float
    ragged_lines: float  # of a store: those in which it fills only part of some sector
    bytes: float


def _whole_sectors(rows: Array, width: int) -> Array:
    ordered, reach = np.sort(rows, axis=1), SECTOR // width - 1
    starts, ends = ordered[:, : WARP - reach], ordered[:, reach:]
    return np.asarray(((starts % SECTOR == 0) & (ends - starts == SECTOR - width)).sum(axis=1))


def _analyse(rows: Array, width: int, kind: str, space: str) -> list[Any]:
    """A row is a warp, and an idle lane holds -1."""
    lanes, words = np.count_nonzero(rows >= 0, axis=1), max(width // 4, 1)
    lines = sectors = ragged = np.zeros(len(rows))
    if space == "local":  # each word of a thread's array lies beside its neighbours' same word
        wavefronts = lines = distinct(rows >> 2) * words
        sectors = np.minimum(4 * lines, lanes * words)
    elif space in ("const", "param"):  # one address at a time; a single one costs nothing
        wavefronts = (distinct(rows) - 1).clip(0)
    elif (kind, space) == ("atomic", "shared"):  # lanes with one address take turns too
        wavefronts = deepest(rows // 4 % BANKS, rows >= 0)
    else:
        wavefronts = wavefronts_by_warp(rows, width, kind == "read")[0]
    if space == "global":  # unlike in shared memory, lanes that read one address are no quicker
        wavefronts = np.maximum(wavefronts, lanes * width / LINE)
        lines, sectors = distinct(rows // LINE), distinct(rows // SECTOR)
        if kind == "write":
            ragged = np.minimum(lines, sectors - _whole_sectors(rows, width))
    return [lanes > 0, wavefronts, lines, sectors, ragged, width * lanes]


@functools.lru_cache(maxsize=512)  # a loop makes the same pattern again and again, further along
def _pattern(raw: bytes, blocks: int, width: int, kind: str, space: str) -> tuple[Array, Array]:
    addresses = np.frombuffer(raw, np.int64).reshape(blocks, -1)
    counts = np.array(_analyse(addresses.reshape(-1, WARP), width, kind, space), np.float64)
    keys = (np.arange(blocks)[:, None] << BLOCK_SHIFT) + addresses // SECTOR
    touched = np.unique(keys[addresses >= 0]) if space == "global" else keys[:0, 0]
    return counts.reshape(len(counts), blocks, -1), touched


def analyse(
    addresses: Array, mask: Array | None, width: int, kind: str, space: str
) -> tuple[Array, Array]:
    """The fields of `Requests` by block and warp, and the keys of the sectors that they touch.

    `addresses` has a column for each thread, and a row for each block or one for all.
    """
    taking_part = addresses if mask is None else addresses[mask]
    origin = int(taking_part.min()) // LINE * LINE
    relative = addresses - origin if mask is None else np.where(mask, addresses - origin, -1)
    counts, keys = _pattern(relative.tobytes(), len(relative), width, kind, space)
    return counts, keys + origin // SECTOR


def parts_of_copy(sources: Array, targets: Array, mask: Array) -> Array:
    """By block and warp. A copy asks L2 again wherever it passes into a new line, at either end."""
    pairs = np.where(mask, (sources // LINE << _SHARED_BITS) + targets // LINE, -1)
    return distinct(pairs.reshape(-1, WARP)).reshape(len(pairs), -1)


def atomic_steps(addresses: Array, mask: Array, is_combined: bool) -> Array:
    """The key of a slice of L2 for each step that it takes over a global atomic.

    It updates one sector in a step, and each address of that sector at most once. If `is_combined`,
    a warp's lanes have added up their updates first.
    """
    warps = np.arange(addresses.size).reshape(addresses.shape)[mask] // WARP
    places, repeats = np.unique((warps << BLOCK_SHIFT) + addresses[mask], return_counts=True)
    starts = np.flatnonzero(np.diff(places // SECTOR, prepend=-1))
    places = places[starts].repeat(1 if is_combined else np.maximum.reduceat(repeats, starts))
    blocks = (places >> BLOCK_SHIFT) // (addresses.shape[1] // WARP)
    return np.asarray((blocks << BLOCK_SHIFT) + (places & (1 << BLOCK_SHIFT) - 1) // SLICE)
