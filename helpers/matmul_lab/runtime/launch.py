"""One launch, and the kinds of argument that it can have."""

import enum
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..compiler.program import Program
from ..errors import Index3, LaunchError, Unsupported
from .memory import ALIGNMENT, HOST, Array, Buffer, Shape
from .specs import SHARED_BYTES_OF_ANY_GPU, WARP


class View(NamedTuple):
    """Some elements of a buffer, as an array of their own. All three count elements."""

    shape: Shape
    strides: Shape
    offset: int


class TensorMap(NamedTuple):
    """A matrix, and the box that one TMA copy moves. A GPU encodes it when it is launched."""

    matrix: Buffer
    box: tuple[int, ...]
    swizzle: int  # its span in bytes; True stands for 128, and False for none
    is_pointed_to: bool = False  # whether the kernel takes its address, in global memory
    view: View | None = None  # None for the whole of the matrix, as it is

    @property
    def span(self) -> int:
        return 128 if self.swizzle is True else int(self.swizzle)

    @property
    def description(self) -> tuple[Any, ...]:
        """The arguments of `Tiling.of_matrix`. A GPU looks its encoded maps up by these."""
        matrix = self.matrix
        shape, strides, offset = self.view or (matrix.shape, None, 0)
        address = matrix.address + offset * matrix.dtype.itemsize
        return address, shape, matrix.dtype, self.box, self.span, strides

    def __repr__(self) -> str:
        return (
            f"TensorMap(shape={(self.view or self.matrix).shape}, dtype={self.matrix.dtype}, "
            f"box={self.box}, swizzle={self.swizzle})"
        )


class Pointer(NamedTuple):
    """An array that a kernel is given, with the name by which the kernel knows it."""

    name: str
    buffer: Buffer
    is_const: bool = False
    to_structs: bool = False  # whether the kernel sees its bytes as something other than numbers


class Struct(NamedTuple):
    """A struct that is passed by value. Its pointers get their addresses only on a device."""

    numbers: bytes  # all of its bytes, with zeros for the pointers
    pointers: tuple[tuple[int, Pointer], ...]  # each with its offset

    def packed(self) -> Array:
        raw = np.frombuffer(self.numbers, np.uint8).copy()
        for offset, pointer in self.pointers:
            raw[offset : offset + 8] = np.array([pointer.buffer.address], np.uint64).view(np.uint8)
        return raw


class Order(enum.Enum):
    """Some of the orders in which a GPU could run a launch."""

    LOCKSTEP = "many blocks ran side by side"
    IN_TURN = "each block ran alone, and from barrier to barrier so did each of its warps"
    FORWARD = "the first block and the first warp ran ahead of the rest"
    BACKWARD = (
        "the last block ran first, the first block and the first warp ran last, and atomics were "
        "served from the last thread down"
    )


@dataclass(eq=False)
class InstructionBudget:
    """A limit on the simulator's work over many launches, which no machine's speed can move."""

    work: float  # instructions, over all threads
    choose: Callable[["Launch"], Array]  # the blocks that are worth them
    used: int = 0

    @property
    def is_spent(self) -> bool:
        return self.used > self.work

    def charge(self, work: int) -> None:
        self.used += work
        if self.is_spent:
            raise Unsupported(f"It takes over {self.work:.0e} instructions, over all threads.")


class _NeedsOtherGpu(Unsupported, LaunchError):
    """Nothing is wrong with the launch, but this device cannot run it."""


def unsuited(reason: str) -> Unsupported:
    """The error for a launch that only another device could run."""
    return _NeedsOtherGpu(reason)


def _form(buffer: Buffer, places: dict[int, int]) -> tuple[object, ...]:
    allocation = buffer.allocation
    address = allocation.address + buffer.offset
    place = places.setdefault(id(buffer) if allocation.data is None else address, len(places))
    start = 0 if allocation.owner is HOST else address % ALIGNMENT
    return (
        place,
        start,
        buffer.shape,
        buffer.dtype,
        allocation.unwritten is False,
        allocation.may_race,
    )


@dataclass(slots=True)  # never changed, but a frozen one takes five times as long to make
class Launch:
    """One launch, checked and ready."""

    program: Program
    grid: Index3
    block: Index3
    shared_bytes: int
    args: tuple[Any, ...]  # each a NumPy scalar, a Buffer, a Struct or a TensorMap
    is_trusted: bool = False  # whether it is the course's own, and so needs no preflight
    is_early: bool = False  # whether it may start during the last kernel, and waits for it itself
    order: Order = Order.LOCKSTEP  # in which the simulator runs its threads
    cluster: Index3 | None = None  # if the launch gives it, and not only `__cluster_dims__`
    budget: InstructionBudget | None = None  # to which the simulator charges its work

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        """The threads of one block."""
        return math.prod(self.block)

    @property
    def warps(self) -> int:
        """The warps of one block."""
        return -(-self.threads // WARP)

    def blocks_to_run(self) -> Array:
        """The numbers of all its blocks, unless it has a budget."""
        return self.budget.choose(self) if self.budget else np.arange(self.blocks)

    @property
    def may_race(self) -> bool:
        return any(pointer.buffer.allocation.may_race for pointer in self.pointers())

    def pointers(self) -> Iterator[Pointer]:
        """Its arrays, those inside structs and tensor maps included."""
        for parameter, arg in zip(self.program.parameters, self.args, strict=True):
            if type(arg) is Buffer:
                yield Pointer(parameter.name, arg, parameter.is_const, parameter.dtype is None)
            elif type(arg) is Struct:
                yield from (pointer for _, pointer in arg.pointers)
            elif type(arg) is TensorMap:
                yield Pointer(parameter.name, arg.matrix)

    @property
    def nbytes(self) -> int:
        """The size of its arrays together."""
        return sum({p.buffer.identity: p.buffer.nbytes for p in self.pointers()}.values())

    def form(self, floats: bool = True) -> tuple[object, ...]:
        """All about it, apart from its kernel, where its arrays are and what they hold."""
        parts: list[object] = [self.grid, self.block, self.shared_bytes, self.cluster]
        places: dict[int, int] = {}  # so that an array which is passed twice is known to be
        for arg in self.args:
            if type(arg) is Buffer:
                parts.append(_form(arg, places))
            elif type(arg) is Struct:
                parts += (
                    arg.numbers,
                    *(_form(pointer.buffer, places) for _, pointer in arg.pointers),
                )
            elif type(arg) is TensorMap:
                parts += _form(arg.matrix, places), *arg[1:]
            elif floats or arg.dtype.kind in "biu":
                parts.append(arg.item())
        return tuple(parts)

    def with_buffers(self, make: Callable[[Pointer], Buffer]) -> "Launch":
        """The same launch on other buffers. An array that is passed twice is replaced once."""
        new: dict[int, Buffer] = {}
        for pointer in self.pointers():
            if pointer.buffer.identity not in new:
                new[pointer.buffer.identity] = make(pointer)

        def replaced(arg: Any) -> Any:
            if type(arg) is Struct:
                moved = ((at, p._replace(buffer=new[p.buffer.identity])) for at, p in arg.pointers)
                return Struct(arg.numbers, tuple(moved))
            if type(arg) is TensorMap:
                return arg._replace(matrix=new[arg.matrix.identity])
            return new[arg.identity] if type(arg) is Buffer else arg

        args = tuple(map(replaced, self.args))
        shape = self.grid, self.block, self.shared_bytes
        return Launch(self.program, *shape, args, self.is_trusted, cluster=self.cluster)

    def values(self) -> Iterator[Any]:
        """The arguments as the PTX lists them."""
        for parameter, arg in zip(self.program.parameters, self.args, strict=True):
            if parameter.axes:  # Numba's array record; the first two fields go unused
                itemsize = arg.dtype.itemsize
                strides = [itemsize * math.prod(arg.shape[i + 1 :]) for i in range(len(arg.shape))]
                yield from map(np.int64, (0, 0, arg.size, itemsize))
                yield arg
                yield from map(np.int64, (*arg.shape, *strides))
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
