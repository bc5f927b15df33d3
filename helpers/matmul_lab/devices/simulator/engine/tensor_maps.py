"""Where the pieces of a tensor map's box lie, in global memory and in shared."""

import numpy as np

from ....runtime.memory import Array
from ....runtime.tilings import PIECE, SPANS, Tiling


def swizzled(address: Array, span: Array | int) -> Array:
    """Where a swizzle of 32, 64 or 128 bytes puts a piece; a span of 16 bytes moves nothing.

    The piece's number in its span is XORed with the number of its 128-byte line.
    """
    return np.asarray(address ^ address >> 3 & span - PIECE)


def piece_bytes(tiling: Tiling) -> int:
    """Where a row ends inside a piece of 16 bytes, each element is a piece of its own."""
    return tiling.itemsize if tiling.shape[0] * tiling.itemsize % PIECE else PIECE


def pieces_of(tiling: Tiling, corner: list[Array], tile: Array) -> tuple[Array, Array, Array]:
    """For each piece of a box: its address, whether it is inside, and its address in the tile."""
    itemsize, span = tiling.itemsize, SPANS[tiling.swizzle] or PIECE
    steps = piece_bytes(tiling) // itemsize, *tiling.steps[1:]
    counts = [-(-side // step) for side, step in zip(tiling.box, steps, strict=True)]
    numbers = np.indices(counts[::-1])[::-1].reshape(len(counts), 1, -1)
    address, inside = np.array(tiling.address), np.array(True)
    axes = zip(corner, numbers, steps, tiling.shape, (itemsize, *tiling.strides), strict=True)
    for start, number, step, size, stride in axes:
        index = start + number * step
        address, inside = address + index * stride, inside & (index >= 0) & (index < size)
    row = np.arange(numbers[0].size) // counts[0]
    offset = row * max(tiling.box[0] * itemsize, span) + numbers[0] * steps[0] * itemsize
    return address, inside, swizzled(tile + offset, span)
