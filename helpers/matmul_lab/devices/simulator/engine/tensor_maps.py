"""A tensor map's 128 bytes, and where the pieces of its box lie. Only a GPU reads NVIDIA's form."""

from dataclasses import dataclass

import numpy as np

from ....runtime.launch import TensorMap
from ....runtime.memory import Array
from ...ptx.values import I64

SIZE = 128  # bytes
PIECE = 16  # bytes: TMA moves nothing smaller
_MARK = 0x7E4502_3A9  # which tells a tensor map from other bytes
_MOST_AXES = 5
_KINDS = ("u8", "u16", "u32", "u64", "s32", "s64", "f16", "bf16", "f32", "f64")


def swizzled(address: Array, span: Array | int) -> Array:
    """Where a swizzle of 32, 64 or 128 bytes puts a piece; a span of 16 bytes moves nothing.

    The piece's number in its span is XORed with the number of its 128-byte line.
    """
    return np.asarray(address ^ address >> 3 & span - PIECE)


def encode(tensor_map: TensorMap) -> Array:
    matrix, dtype = tensor_map.matrix, tensor_map.matrix.dtype
    bits = 8 * dtype.itemsize
    kind = "bf16" if dtype.name == "bfloat16" else f"{dtype.kind.replace('i', 's')}{bits}"
    head = (
        _MARK,
        matrix.address,
        dtype.itemsize,
        _KINDS.index(kind if kind in _KINDS else f"u{bits}"),
    )
    words = [*head, tensor_map.span or PIECE, len(matrix.shape)]
    for sides in (matrix.shape, tensor_map.box):
        words += [*sides[::-1], *[1] * (_MOST_AXES - len(sides))]
    return np.array(words, I64).view(np.uint8)


@dataclass(frozen=True)
class Tiling:
    """A tensor map, decoded. Its axes are in PTX's order, with the contiguous one first."""

    address: int
    itemsize: int
    kind: str  # of its elements
    span: int  # of its swizzle, in bytes
    shape: tuple[int, ...]
    box: tuple[int, ...]

    @classmethod
    def of(cls, raw: Array) -> "Tiling | None":
        words = np.frombuffer(raw.tobytes().ljust(SIZE, b"\0"), I64).tolist()
        mark, address, itemsize, kind, span, axes, *sides = words
        if mark != _MARK:
            return None
        shape, box = tuple(sides[:axes]), tuple(sides[_MOST_AXES:][:axes])
        return cls(address, itemsize, _KINDS[kind], span, shape, box)

    def pieces(self, corner: list[Array]) -> tuple[Array, Array, Array]:
        """For each piece of a box: its address, whether it is inside, and its offset in the box."""
        each = PIECE // self.itemsize
        across, *down = np.indices((*self.box[:0:-1], self.box[0] // each))[::-1].reshape(
            len(self.box), 1, -1
        )
        address, stride, inside = np.array(self.address), self.itemsize, np.array(True)
        for start, step, size in zip(corner, (across * each, *down), self.shape, strict=True):
            inside = inside & (start + step >= 0) & (start + step < size)
            address, stride = address + (start + step) * stride, stride * size
        row = np.arange(across.size) // (self.box[0] // each)
        return address, inside, row * max(self.box[0] * self.itemsize, self.span) + across * PIECE
