"""What a tensor map says: the arguments of the driver's `cuTensorMapEncodeTiled`."""

import math
import struct
from typing import NamedTuple

from .memory import DType, Shape

MAP_BYTES, MAP_ALIGNMENT = 128, 64
PIECE = 16  # bytes: the unit of TMA's addresses, strides and rows
MOST_AXES = 5
LONGEST_SIDE = 256  # of a box, in elements
# PTX's names for the elements, and the swizzles' spans in bytes, each by the driver's number.
KINDS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16")
KINDS_WITH_ROUNDING = ("ftz.f32", "tf32", "ftz.tf32")  # which follow those
SPANS = (0, 32, 64, 128)
_L2_PROMOTION_128B = 2

# The simulator's form of the 128 bytes. NVIDIA's is not documented, and only a GPU reads it.
_FORM = struct.Struct("<QQ5Q4Q5H5B6B19x")
_MARK = 0x7E4502_3A9  # which tells a tensor map from other bytes
ADDRESS_AT = 8  # bytes into it


def row_major_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Tiling(NamedTuple):
    """Its axes are in the driver's order, with the contiguous one first."""

    element: int
    address: int
    shape: Shape
    strides: Shape  # in bytes, of each axis but the first
    box: Shape
    steps: Shape  # a copy takes every so-many-th element of the box
    interleave: int
    swizzle: int
    l2_promotion: int
    fills_with_nan: int  # in place of zero, outside the tensor

    @classmethod
    def of_matrix(
        cls, address: int, shape: Shape, dtype: DType, box: Shape, span: int, strides: Shape | None
    ) -> "Tiling":
        """From NumPy's order of axes, with strides in elements. Odd types go as unsigned."""
        bits = 8 * dtype.itemsize
        kind = "bf16" if dtype.name == "bfloat16" else f"{dtype.kind.replace('i', 's')}{bits}"
        element = KINDS.index(kind if kind in KINDS else f"u{bits}")
        strides = strides or row_major_strides(shape)
        pitches = tuple(stride * dtype.itemsize for stride in strides[-2::-1])
        sides = shape[::-1], pitches, box[::-1], (1,) * len(shape)
        return cls(element, address, *sides, 0, SPANS.index(span), _L2_PROMOTION_128B, 0)

    @classmethod
    def unpack(cls, raw: bytes) -> "Tiling | None":
        if len(raw) != MAP_BYTES:
            return None
        mark, address, *sides, axes, element, interleave, swizzle, l2, fill = _FORM.unpack(raw)
        shape, box, steps = (tuple(sides[start:][:axes]) for start in (0, 9, 14))
        parts = shape, tuple(sides[5:][: axes - 1]), box, steps
        return (
            cls(element, address, *parts, interleave, swizzle, l2, fill) if mark == _MARK else None
        )

    def packed(self) -> bytes:
        padding = (0,) * (MOST_AXES - len(self.shape))
        lists = self.shape, self.strides, self.box, self.steps
        sides = (side for each in lists for side in each + padding)
        return _FORM.pack(_MARK, self.address, *sides, len(self.shape), self.element, *self[-4:])

    @property
    def kind(self) -> str:
        """Blackwell's packed types, which come last, count as bytes."""
        return dict(enumerate((*KINDS, *KINDS_WITH_ROUNDING))).get(self.element, "u8")

    @property
    def itemsize(self) -> int:
        return int(self.kind.lstrip("bfstuz.")) // 8

    @property
    def unsimulated(self) -> str:
        """What it has that only a GPU can do; "" if nothing."""
        if self.interleave:
            return "an interleaved layout"
        if self.element >= len(KINDS):
            return "elements that the copy converts, such as TFLOAT32's"
        return "one of Blackwell's swizzles" if self.swizzle >= len(SPANS) else ""
