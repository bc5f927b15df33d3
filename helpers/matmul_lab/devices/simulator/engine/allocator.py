"""The simulator's allocations, and the variables of the modules that it has loaded."""

import itertools
import math
import re
import weakref
from collections.abc import Hashable, Mapping

import numpy as np

from ....compiler.program import Module
from ....errors import Unsupported
from ....runtime.memory import (
    Allocation,
    Array,
    Buffer,
    DType,
    Fill,
    Shape,
    aligned_zeros,
    host_copy,
    overwrite,
    poison,
)
from ...ptx import parser
from ...ptx.parser import Symbol
from ...ptx.values import BITS
from .regions import FIRST_ALLOCATION, MAPPABLE, WINDOW, middle

MOST_BYTES = 2560 << 20  # of one array, and of all that a launch has: three of 10**8 doubles
_WINDOWS = 1 << 22  # each of 2**40 bytes, so that an address is a positive int64
# An address in an initializer, such as `generic(table)+8`. `0xFF00(...)` takes one byte of it.
_ADDRESS = re.compile(r"(?:(0x\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(-?\d+))?\)?")


def require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise Unsupported(
            f"These arrays take {size / 2**20:,.0f} MB, and the simulator holds at most "
            f"{MOST_BYTES >> 20:,} MB. Use smaller matrices, or a GPU. For their time alone, make "
            "them inside `with lab.predict()`."
        )


class SimulatedMemory:
    """It gives each allocation a window of addresses, for as long as that lives."""

    sees_stores = True

    def __init__(self) -> None:
        self.allocations = weakref.WeakValueDictionary[int, Allocation]()  # by window
        self._modules = weakref.WeakKeyDictionary[Module, "LoadedModule"]()
        self._serials = itertools.count()
        self._mappable = list(MAPPABLE)  # the one that was taken longest ago is first

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> Buffer:
        size = math.prod(shape) * dtype.itemsize
        require_room(size)
        data = aligned_zeros(start + size)[start:]
        if fill is not Fill.ZEROS:
            poison(data)
        allocation = self.adopt(data, start)
        allocation.unwritten = fill is not Fill.ZEROS
        return Buffer(allocation, shape, dtype, data.view(dtype).reshape(shape))

    def adopt(self, data: Array, start: int) -> Allocation:
        """An allocation that is these very bytes, and begins `start` past an aligned address."""
        window = self._free_window()
        allocation = Allocation(self, middle(window) + start, len(data), data)
        self.allocations[window] = allocation
        return allocation

    def loaded(self, module: Module) -> "LoadedModule":
        if module not in self._modules:
            self._modules[module] = LoadedModule(module, self)
        return self._modules[module]

    def make_mappable(self, allocation: Allocation, spare: int = 0) -> bool:
        """Move a new allocation to addresses that a host can have too, if `spare` would be left."""
        if len(free := [w for w in self._mappable if w not in self.allocations]) <= spare:
            return False
        self._mappable.remove(window := free[0])
        self._mappable.append(window)
        self.allocations[window] = self.allocations.pop(allocation.address >> WINDOW)
        allocation.address = middle(window)
        return True

    def release(self, allocation: Allocation) -> None:
        """From now on, its addresses lead nowhere."""
        self.allocations.pop(allocation.address >> WINDOW, None)

    def _free_window(self) -> int:
        """The windows are used in turn, so that a stale pointer is slow to find a new array."""
        windows = (FIRST_ALLOCATION + serial % _WINDOWS for serial in self._serials)
        return next(window for window in windows if window not in self.allocations)

    def upload(self, array: Array) -> Buffer:
        buffer = self.allocate(array.shape, array.dtype, Fill.ZEROS)
        overwrite(buffer.array, array)
        return buffer

    def read(self, buffer: Buffer) -> Array:
        return host_copy(buffer.array)

    def write(self, buffer: Buffer, array: Array) -> None:
        overwrite(buffer.array, array)


class LoadedModule:
    """The variables of one module, which last from launch to launch and which both builds share."""

    def __init__(self, module: Module, memory: SimulatedMemory) -> None:
        self._memory, self._buffers = memory, dict[Hashable, Buffer]()
        self.declared = {variable.symbol: variable for variable in module.variables.values()}
        symbols = parser.symbols(module.text()) if self.declared else {}
        for name, variable in self.declared.items():
            symbol = symbols.get(name) or Symbol(name, variable.space, variable.size)
            # CUDA fills it with zeros, but a constant that is read as such has been forgotten.
            is_unset = variable.space == "const" and not variable.has_initializer
            self.buffer(symbol, symbols).allocation.unwritten = is_unset

    def variable(self, symbol: str) -> Buffer:
        return self._buffers[symbol]

    def buffer(self, symbol: Symbol, symbols: Mapping[str, Symbol]) -> Buffer:
        """The memory of a symbol of either build. Each build numbers its own string constants."""
        key = symbol.name if symbol.name in self.declared else symbol
        if key not in self._buffers:
            buffer = self._memory.allocate((symbol.size,), BITS[1], Fill.ZEROS)
            self._buffers[key] = buffer
            values = [self._initial(text, symbols) % 2**64 for text in symbol.initial]
            buffer.array.view(BITS[symbol.itemsize])[: len(values)] = np.array(values, np.uint64)
        return self._buffers[key]

    def _initial(self, text: str, symbols: Mapping[str, Symbol]) -> int:
        if not (found := _ADDRESS.fullmatch(text)):
            return parser.immediate(text, "").value
        mask, name, offset = found.groups()
        if name in symbols:
            address = self.buffer(symbols[name], symbols).address + int(offset or 0)
        else:
            address = parser.function_address(name).value
        bits = int(mask, 16) if mask else 2**64 - 1
        return (address & bits) // (bits & -bits)


MEMORY = SimulatedMemory()
