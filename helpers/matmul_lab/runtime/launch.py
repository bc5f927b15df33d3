"""The small interface behind which the GPU and the simulator stand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from ..compiler.program import Program
from ..errors import Index3, LaunchError, Unsupported

Array = npt.NDArray[Any]
Buffer = Any  # an array where a device can reach it: NumPy for the simulator, CuPy for the GPU

WARP = 32
# Memory that nothing has written holds this, over and over. As a float of any width it is a NaN.
POISON = 0x7FF5
SHARED_BYTES_OF_ANY_GPU = 227 << 10


class TensorMap(NamedTuple):
    """A matrix, and the box that one TMA copy moves. A GPU encodes it when it is launched."""

    matrix: Any  # held so that its memory outlives the map
    address: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    box: tuple[int, int]
    swizzle: bool

    def __repr__(self) -> str:
        return (
            f"TensorMap(shape={self.shape}, dtype={self.dtype}, box={self.box}, "
            f"swizzle={self.swizzle})"
        )


class _NeedsOtherGpu(Unsupported, LaunchError):
    """Nothing is wrong with the launch, but this device cannot run it."""


def unsuited(reason: str) -> Unsupported:
    """The error for a launch that only another device could run."""
    return _NeedsOtherGpu(reason)


@dataclass(slots=True)  # never changed, but a frozen one takes five times as long to make
class Launch:
    """One launch, checked and ready. Each argument is a buffer, a NumPy scalar or a tensor map."""

    program: Program
    grid: Index3
    block: Index3
    shared_bytes: int
    args: tuple[Any, ...]

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        """The threads of one block."""
        return math.prod(self.block)

    def values(self) -> Iterator[Any]:
        """The arguments as the PTX lists them."""
        for parameter, arg in zip(self.program.parameters, self.args, strict=True):
            if parameter.with_shape:  # Numba's array record; the first two fields go unused
                yield from map(np.int64, (0, 0, arg.size, arg.itemsize))
                yield arg
                yield from map(np.int64, (*arg.shape, *arg.strides))
            else:
                yield arg

    def require(self, device: str, static_bytes: int, most_bytes: int, most_threads: int) -> None:
        """Refuse a block that needs more than the device or the compiled kernel allows."""
        if static_bytes + self.shared_bytes > most_bytes:
            fits_another = static_bytes + self.shared_bytes <= SHARED_BYTES_OF_ANY_GPU
            raise (_NeedsOtherGpu if fits_another else LaunchError)(
                f"`{self.program.name}` asks for {static_bytes + self.shared_bytes:,} bytes of "
                f"shared memory a block ({static_bytes:,} declared, and shared_bytes="
                f"{self.shared_bytes:,}), but {device} allows {most_bytes:,}. Use smaller tiles."
            )
        if self.threads > most_threads:
            raise LaunchError(
                f"`{self.program.name}` can run at most {most_threads} threads a block, because of "
                f"its __launch_bounds__ or its registers, and was given {self.threads}."
            )


class Device(Protocol):
    """Where arrays live and kernels run."""

    name: str
    is_gpu: bool

    def upload(self, array: Array) -> Buffer:
        """A copy of a host array on this device."""

    def filled(self, shape: tuple[int, ...], dtype: np.dtype[Any], pattern: int) -> Buffer:
        """A new array in which every two bytes hold `pattern`."""

    def run(self, launch: Launch) -> None:
        """Start a launch. A GPU may return before it has finished."""


def is_poison(array: Array) -> Array:
    """Which elements still hold the pattern that `filled` gave them."""
    halves = np.ascontiguousarray(array).view(np.uint16).reshape(*array.shape, -1)
    return np.asarray((halves == POISON).all(axis=-1))
