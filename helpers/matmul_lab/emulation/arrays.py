"""What Numba's and CuPy's arrays have in common: NumPy's views, of a device's memory."""

import math
from typing import Any, Self

import numpy as np
import psutil

from ..devices.simulator import MOST_BYTES, SIMULATOR
from ..errors import LaunchError
from ..host.timeline import Engine
from ..launch import devices
from ..launch.arrays import DeviceArray, as_buffer
from ..runtime.memory import Array, Buffer, Fill, Shape, as_bytes
from .events import CLOCK


def fits_only_the_host(size: int) -> bool:
    """An array that is too large for any launch can still be worked on by NumPy."""
    is_simulated = size > MOST_BYTES and devices.current() is SIMULATOR
    return is_simulated and 3 * size < psutil.virtual_memory().available


class View(DeviceArray):
    """A device array with any strides. A `Kernel` takes it as it is, if it is row-major."""

    def __init__(self, stored: Buffer) -> None:
        self.stored, self.dtype = stored, stored.dtype

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        (part := self.elements.view()).shape = shape
        self.stored = self.viewed_as(part).stored

    def __reduce__(self) -> tuple[Any, ...]:
        """`copy` and `pickle` take its elements, and not the simulator's whole memory."""
        return self.holding, (self.elements,)

    @classmethod
    def of(cls, array: DeviceArray) -> Self:
        """Another library's array, with no copy."""
        view = cls.__new__(cls)
        View.__init__(view, array.stored if isinstance(array, View) else as_buffer(array))
        return view

    @classmethod
    def allocate(cls, shape: Any, dtype: Any, order: str | None, fill: Fill) -> Self:
        axes = np.broadcast_to(0, shape).shape  # which is NumPy's own check of a shape
        if str(order).upper() == "F":
            return cls.allocate(axes[::-1], dtype, "C", fill).T
        if fits_only_the_host(math.prod(axes) * (dtype := _storable(dtype)).itemsize):
            return cls._adopting(np.zeros(axes, dtype))
        return cls.of(View(devices.current().memory.allocate(axes, dtype, fill)))

    @classmethod
    def _adopting(cls, values: Array) -> Self:
        allocation = SIMULATOR.memory.adopt(as_bytes(values), 0)
        return cls.of(View(Buffer(allocation, values.shape, values.dtype, values)))

    @classmethod
    def holding(cls, values: Array) -> Self:
        """A new array with these values, which is column-major if they are."""
        if values.flags.f_contiguous and not values.flags.c_contiguous:
            return cls.holding(values.T).T
        values = values.astype(_storable(values.dtype), copy=False)
        if fits_only_the_host(values.nbytes):
            return cls._adopting(values.copy())
        return cls.of(View(devices.current().memory.upload(values)))

    @classmethod
    def upload(cls, host: Array) -> Self:
        CLOCK.copied(host.nbytes, Engine.UPLOADS)
        return cls.holding(host)

    @property
    def elements(self) -> Array:
        """Its memory, with no copy. An array of a dry run has none, and says so."""
        return self.stored.read() if self.stored.array is None else np.asarray(self.stored.array)

    @property
    def is_row_major(self) -> bool:
        return self.stored.allocation.data is None or self.elements.flags.c_contiguous

    @property
    def _buffer(self) -> Buffer:  # type: ignore[override]
        return self.stored if self.is_row_major else as_buffer(self.elements)  # which refuses it

    def viewed_as(self, part: Array) -> Self:
        """The array for one of NumPy's views of its elements."""
        offset = self.stored.offset + (part.ctypes.data - self.elements.ctypes.data) * bool(
            part.size
        )
        return self.of(View(Buffer(self.stored.allocation, part.shape, part.dtype, part, offset)))

    def from_first_element(self) -> Self:
        """What a kernel sees if it is given only the address: the memory from there on."""
        if self.is_row_major:
            return self
        return self.viewed_as(self.stored.allocation.data[self.stored.offset :].view(self.dtype))

    def _shadow(self) -> Array | None:
        """An item for each element, with the bits that are unwritten; None if there are none."""
        allocation = self.stored.allocation
        if allocation.unwritten is True:
            allocation.unwritten = allocation.unwritten_bits()  # type: ignore[assignment]
        if isinstance(bits := allocation.unwritten, bool) or not self.size:
            return None
        return np.ndarray(self.shape, f"V{self.itemsize}", bits, self.stored.offset, self.strides)

    def note_written(self, key: Any = ...) -> None:
        if key is ... and self.nbytes == self.stored.allocation.size:
            self.stored.allocation.unwritten = False
        elif (shadow := self._shadow()) is not None:
            shadow[key] = np.zeros((), shadow.dtype)

    def assign(self, source: "View | Array") -> None:
        """Copy another array over this one. What was unwritten there is unwritten here."""
        self.elements[...] = source.elements if isinstance(source, View) else source
        if isinstance(source, View) and (theirs := source._shadow()) is not None:
            if (allocation := self.stored.allocation).unwritten is False:
                allocation.unwritten = np.zeros(allocation.size, np.uint8)
            if (ours := self._shadow()) is not None:
                ours[...] = theirs
        else:
            self.note_written()

    def download(self, out: Array | None = None, order: Any = "K") -> Array:
        CLOCK.copied(self.nbytes, Engine.DOWNLOADS)
        if out is None:
            return self.elements.copy(order)
        require_alike(self, out)
        out[...] = self.elements.reshape(out.shape)
        return out

    def __setitem__(self, key: Any, value: Any) -> None:  # type: ignore[override]
        key = on_host(key)
        self.elements[key] = on_host(value)
        self.note_written(key)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.stored.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        return self.elements.strides

    @property
    def flags(self) -> Any:
        return self.elements.flags

    @property
    def T(self) -> Self:
        return self.viewed_as(self.elements.T)


def _storable(dtype: Any) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(dtype)
    if found.hasobject or found.kind in "SU":
        raise LaunchError(f"A device array holds numbers, not {found}.")
    return found.newbyteorder("=")


def require_alike(a: Any, b: Any) -> None:
    """A copy between the host and the device moves bytes, and converts nothing."""
    if a.dtype != b.dtype or [n for n in a.shape if n != 1] != [n for n in b.shape if n != 1]:
        raise LaunchError(
            f"A copy needs two arrays of one shape and type, and these are {a.shape} of "
            f"{a.dtype} and {b.shape} of {b.dtype}."
        )


def on_host(value: Any) -> Any:
    """A value with NumPy's view in place of each device array in it."""
    if type(value) in (tuple, list):
        return type(value)(map(on_host, value))
    return View.of(value).elements if isinstance(value, DeviceArray) else value
