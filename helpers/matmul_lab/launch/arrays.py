"""Arrays in device memory."""

import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import numpy.typing as npt

from .. import bfloat16
from ..devices.dry_run import NoMemory
from ..devices.gpu_memory import GPU_MEMORY, as_cupy
from ..errors import LaunchError
from ..runtime.memory import HOST, Array, Buffer, DType, Fill, Shape, is_numeric, is_record
from . import devices, pytorch

# The functions of NumPy that ask only for an array's shape or its type.
_NEED_NO_ELEMENTS = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}


class _OnlyOnHost(LaunchError, AttributeError):
    """A device array was asked for a method that NumPy's arrays have."""


class _OnDevice:
    """What Python knows of an array in device memory, or of a view of one."""

    __slots__ = ("dtype", "shape")
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array with no axes has no len().")
        return self.shape[0]

    def _require_one_matrix(self) -> None:
        """NumPy's `.T` would reverse all the axes of a stack."""
        if self.ndim > 2:
            raise LaunchError("`.T` is for one matrix. `.mT` transposes each matrix of a stack.")

    def _out_of_reach(self, *_: Any, **__: Any) -> NoReturn:
        raise LaunchError(
            "This array is in device memory, where Python cannot reach its elements. `.get()` "
            "copies it to the host. To check or time a function for the CPU, wrap it in lab.on_cpu."
        )

    __getitem__ = __setitem__ = __array__ = __bool__ = __float__ = __int__ = _out_of_reach
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = __pow__ = _out_of_reach
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = _out_of_reach
    __floordiv__ = __mod__ = __and__ = __or__ = __xor__ = __invert__ = __round__ = _out_of_reach
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = _out_of_reach
    __hash__ = object.__hash__

    if not TYPE_CHECKING:  # to which this would make any name look right

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or not hasattr(np.ndarray, name):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            raise _OnlyOnHost(
                f"A device array has no `.{name}`. `.get()` copies it to the host, as a NumPy "
                "array, which has."
            )

    def __eq__(self, other: object) -> bool:
        """Python's own `==` would compare identities, and so call equal arrays different."""
        return False if other is None else self._out_of_reach()

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        """Refuse before NumPy starts, since `np.array_equal` takes a later error for "False"."""
        if function not in _NEED_NO_ELEMENTS:
            self._out_of_reach()
        return function.__wrapped__(*args, **options)


class DeviceArray(_OnDevice):
    """An array in device memory. Kernels can reach its elements; Python needs `get()`."""

    __slots__ = ("_buffer",)

    def __init__(self, buffer: Any) -> None:
        self._buffer: Buffer = buffer if type(buffer) is Buffer else as_buffer(buffer, "The array")
        self.shape, self.dtype = self._buffer.shape, self._buffer.dtype

    @property
    def __cuda_array_interface__(self) -> Any:
        interface = self._buffer.array.__cuda_array_interface__
        if bfloat16.is_one(self.dtype):  # whose bits must not pass for the integers that hold them
            return interface | {"typestr": self.dtype.str, "descr": self.dtype.descr}
        return interface

    @property
    def T(self) -> "DeviceArray | Transposed":
        """A matrix's transpose, with no copy, for `lab.matmul` and `lab.matvec`."""
        self._require_one_matrix()
        return self.mT if self.ndim == 2 else self

    @property
    def mT(self) -> "Transposed":
        if self.ndim < 2:
            raise LaunchError(f"`.mT` transposes matrices, and this has the shape {self.shape}.")
        return Transposed(self)

    def get(self) -> Array:
        """Wait for the kernels launched so far, and copy the array to the host."""
        return self._buffer.read()

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"


class Transposed(_OnDevice):
    """A device array, seen with its last two axes swapped."""

    __slots__ = ("mT",)

    def __init__(self, stored: DeviceArray) -> None:
        self.mT, self.dtype = stored, stored.dtype
        self.shape = (*stored.shape[:-2], stored.shape[-1], stored.shape[-2])

    @property
    def T(self) -> DeviceArray:
        self._require_one_matrix()
        return self.mT

    def get(self) -> Array:
        return self.mT.get().swapaxes(-1, -2)

    def __repr__(self) -> str:
        return f"{self.mT!r}.mT"


class TensorArray(DeviceArray):
    """What stands in for a PyTorch tensor during a launch."""

    __slots__ = ()


_USUAL = frozenset({DeviceArray, np.ndarray, int, float, bool, type(None)})


def has_tensors(args: Sequence[Any]) -> bool:
    if "torch" not in sys.modules or _USUAL.issuperset(map(type, args)):
        return False
    return any(True for _ in pytorch.tensors_in(args))


def call_with_tensors(
    launch: Callable[..., None],
    name: str,
    args: Sequence[Any],
    written: Callable[[Sequence[Any]], Iterable[Any]],
) -> None:
    """Launch with an array in place of each tensor: the same array, if it is passed twice.

    `written` picks, from the new arguments, the arrays that the launch may change.
    """
    tensors = {id(tensor): tensor for tensor in pytorch.tensors_in(args)}
    arrays: dict[int, TensorArray] = {}

    def replaced(arg: Any, number: int) -> Any:
        if pytorch.is_tensor(arg):
            if id(arg) not in arrays:
                arrays[id(arg)] = TensorArray(as_buffer(arg, f"Argument {number} of `{name}`"))
            return arrays[id(arg)]
        if not has_tensors([arg]):
            return arg
        if isinstance(arg, dict):
            return {field: replaced(value, number) for field, value in arg.items()}
        return tuple(replaced(value, number) for value in arg)

    plain = [replaced(arg, number) for number, arg in enumerate(args, start=1)]
    with pytorch.in_order(tensors.values()):
        launch(*plain)
    changed = {array._buffer for array in written(plain) if isinstance(array, DeviceArray)}
    for key, array in arrays.items():
        if array._buffer in changed:
            pytorch.note_written(tensors[key])


def of_tensor(tensor: Any, name: str) -> TensorArray | Transposed:
    """What stands in for a tensor that is an input of a product, and so may be any view."""
    buffer, is_swapped = pytorch.as_stored(tensor, name)
    return TensorArray(buffer).mT if is_swapped else TensorArray(buffer)


def as_buffer(array: Any, name: str = "This") -> Buffer:
    """Any kind of array as a buffer, with no copy. `name` is for the error, if it is none."""
    if isinstance(array, DeviceArray):
        return array._buffer
    if isinstance(array, Transposed):
        raise LaunchError(
            f"{name} is a transposed view, whose rows do not lie end to end. Swap the indices in "
            "the kernel, or pass a row-major copy: lab.to_device(a.T)."
        )
    if pytorch.is_tensor(array):
        return pytorch.as_buffer(array, name)
    native = array if isinstance(array, np.ndarray) else as_cupy(array)
    if native is None:
        raise LaunchError(f"{name} needs an array, not {type(array).__name__}.")
    if not native.flags.c_contiguous:
        raise LaunchError(
            f"{name} is not contiguous: it is a transposed or sliced view, whose rows do not lie "
            "end to end. Pass a row-major copy: np.ascontiguousarray(a)."
        )
    return _adopted(native)


def _adopted(native: Any) -> Buffer:
    return HOST.adopt(native) if isinstance(native, np.ndarray) else GPU_MEMORY.adopt(native)


def as_stored(array: Any, name: str) -> tuple[Buffer, bool]:
    """Any view as a buffer, and whether that holds it with its last two axes swapped.

    A view that is neither row-major nor a transpose of that is copied.
    """
    if isinstance(array, DeviceArray):
        return array._buffer, False
    if isinstance(array, Transposed):
        return array.mT._buffer, True
    native = array if isinstance(array, np.ndarray) else as_cupy(array)
    if native is None:
        raise LaunchError(f"{name} must be an array, not {type(array).__name__}.")
    if native.flags.c_contiguous:
        return _adopted(native), False
    if native.ndim > 1 and (swapped := native.swapaxes(-1, -2)).flags.c_contiguous:
        return _adopted(swapped), True
    return _adopted(native.copy(order="C")), False


def _numeric(dtype: npt.DTypeLike) -> DType:
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise LaunchError(
            f"{dtype!r} is not a dtype, such as np.float32. A shape goes in one pair of brackets, "
            "as in lab.zeros((3, 3))."
        ) from None
    if not is_numeric(found) and not is_record(found):
        raise LaunchError(f"A device array holds integers or floats, not {found}.")
    return found if found.isnative else found.newbyteorder("=")


def _shape(shape: Any) -> Shape:
    if type(shape) is int and shape >= 0:
        return (shape,)
    is_several = isinstance(shape, tuple | list) or np.ndim(shape) == 1
    try:
        axes = tuple(map(operator.index, shape if is_several else (shape,)))
    except TypeError:
        raise LaunchError(f"A shape is made of whole numbers, unlike {shape!r}.") from None
    if min(axes, default=0) < 0:
        raise LaunchError(f"An array cannot have the shape {axes}.")
    return axes


def as_numpy(a: Any) -> Array:
    """Any library's array, or a list of numbers, on the host."""
    return np.asarray(a.get() if hasattr(a, "get") and hasattr(a, "dtype") else pytorch.on_host(a))


def to_device(a: Any) -> DeviceArray:
    """A row-major copy of an array, in device memory."""
    try:
        host = as_numpy(a)
    except LaunchError:
        raise
    except ValueError as error:  # such as rows of different lengths
        raise LaunchError(
            f"to_device takes an array, and NumPy makes none of this: {error}"
        ) from None
    host = host.astype(_numeric(host.dtype), copy=False)
    return DeviceArray(devices.current().memory.upload(host))


def zeros(shape: int | tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> DeviceArray:
    """A device array of zeros."""
    memory = devices.current().memory
    return DeviceArray(memory.allocate(_shape(shape), _numeric(dtype), Fill.ZEROS))


def empty(
    shape: int | tuple[int, ...], dtype: npt.DTypeLike = np.float32, *, poison: bool = True
) -> DeviceArray:
    """A device array that nothing has written. It holds poison, so that a mistake shows.

    With `poison=False` a GPU spends no time on filling it, which suits a launcher's workspace.
    """
    return DeviceArray(_unwritten(_shape(shape), _numeric(dtype), poison))


def _unwritten(shape: Shape, dtype: DType, poison: bool) -> Buffer:
    device = devices.current()
    is_filled = poison or not devices.is_running_gpu(device)
    return device.memory.allocate(shape, dtype, Fill.POISON if is_filled else Fill.ANYTHING)


def scratch(shape: Shape, dtype: npt.DTypeLike, like: Any) -> DeviceArray:
    """A workspace for a launcher that was given `like`. A GPU spends no time on filling it."""
    return DeviceArray(workspace(shape, np.dtype(dtype), as_buffer(like)))


def workspace(shape: Shape, dtype: DType, like: Buffer) -> Buffer:
    """The same as a buffer. In a dry run it has only a shape, as `like` has."""
    if isinstance(like.owner, NoMemory):
        return like.owner.allocate(shape, dtype, Fill.ANYTHING)
    return _unwritten(shape, dtype, poison=False)


def address(array: Any) -> int:
    """Where a kernel would see the array start, as far as its alignment goes."""
    if isinstance(array, DeviceArray):
        return 0 if array._buffer.owner is HOST else array._buffer.address
    if isinstance(array, np.ndarray):
        return 0  # a kernel sees a copy, which is aligned
    if pytorch.is_tensor(array):
        return int(array.data_ptr()) if array.is_cuda else 0
    try:
        return int(array.data.ptr)  # CuPy's, and much quicker than the interface
    except AttributeError:
        return int(array.__cuda_array_interface__["data"][0])
