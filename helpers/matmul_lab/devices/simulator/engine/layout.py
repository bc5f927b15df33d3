"""Lay out the memory and the first registers of a launch."""

import math
import re
from typing import NamedTuple

import numpy as np

from ....compiler.signature import full_name
from ....runtime.launch import Launch, Pointer, Struct, TensorMap
from ....runtime.memory import Array, Buffer
from ....runtime.resources import registers_to_trade
from ....runtime.specs import WARP
from ....runtime.tilings import Tiling
from ...ptx.parser import Symbol
from ...ptx.refusals import refuse
from ...ptx.values import BOOL, I64, U32, Registers, uniform
from .allocator import MEMORY, LoadedModule
from .batch import Batch, Run
from .executable import FIRST_REGISTERS, FRAME, GRID_BARRIER, RESERVED_SHARED, Executable
from .regions import MOST_SHARED_REGIONS, Memory, Region, shorten


class Layout(NamedTuple):
    memory: Memory
    registers: Registers


def _plain_name(symbol: str) -> str:
    """`tile` from `_ZZ6kernelPfE4tile`, which is how C++ spells a function's variable."""
    for found in re.finditer(r"E(\d+)", symbol):
        rest = re.sub(r"_\d+$", "", symbol[found.end() :])
        if len(rest) == int(found[1]):
            return rest
    return "a local variable" if symbol.startswith(FRAME) else full_name(symbol)


def shared_layout(executable: Executable) -> tuple[dict[str, int], int]:
    """Where each shared symbol starts, and the bytes declared. Dynamic memory comes last."""
    starts, end = {}, 0
    for symbol in sorted(executable.symbols, key=lambda symbol: symbol.is_external):
        if symbol.space == "shared":
            alignment = max(symbol.align, 16) if symbol.is_external else symbol.align
            starts[symbol.name] = end = end + -end % alignment
            end += symbol.size
    return starts, end


def _argument_region(pointer: Pointer) -> Region:
    """It covers the whole allocation, as far as a GPU would let the kernel go."""
    buffer, size = pointer.buffer, pointer.buffer.allocation.size
    itemsize = buffer.dtype.itemsize
    shape = buffer.shape if buffer.nbytes == size else (size // itemsize,)
    return Region(pointer.name, "global", size, itemsize, shape, is_struct=pointer.to_structs)


def _symbol_region(executable: Executable, module: LoadedModule, symbol: Symbol) -> Region:
    region = Region(_plain_name(symbol.name), symbol.space, symbol.size)
    if variable := executable.variables.get(symbol.name):
        region.name, region.shape = full_name(variable.name), variable.shape
        region.itemsize, region.is_struct = variable.itemsize, variable.is_struct
    elif declared := module.declared.get(symbol.name):
        region.name, region.shape = declared.name, declared.shape
        region.itemsize = declared.size // math.prod(declared.shape)
    region.is_temporary = symbol.space == "local" and not variable
    return region


def _bytes_of(value: Buffer | Struct | TensorMap | np.generic) -> Array:
    if isinstance(value, Buffer):
        value = np.uint64(value.address)
    if isinstance(value, TensorMap):
        return np.frombuffer(Tiling.of_matrix(*value.description).packed(), "u1")
    return value.packed() if isinstance(value, Struct) else np.frombuffer(value.tobytes(), "u1")


def lay_out(launch: Launch, executable: Executable, is_checked: bool = False) -> Layout:
    """A region for every array, and the registers that are alike for every block."""
    memory, registers = Memory(MEMORY.allocations, is_checked), _thread_registers(launch)
    module = MEMORY.loaded(launch.program.module)
    starts, _ = shared_layout(executable)
    if len(starts) > MOST_SHARED_REGIONS:
        raise refuse(f"a kernel with more than {MOST_SHARED_REGIONS} shared arrays", 1)
    dynamic = None  # every `extern __shared__` array is the same memory
    for symbol in sorted(executable.symbols, key=lambda symbol: symbol.space != "shared"):
        region = _symbol_region(executable, module, symbol)
        region.start = starts.get(symbol.name, 0)
        if symbol.space in ("global", "const"):
            memory.attach(region, module.buffer(symbol, executable.all_symbols).allocation)
        elif symbol.space == "shared" and symbol.is_external:
            region.size, region.shape, region.is_dynamic = launch.shared_bytes, (), True
            region = dynamic = dynamic or memory.add(region)
        elif symbol.space != "param":
            memory.add(region)
        address = uniform(region.address, I64)
        registers[symbol.name] = shorten(address) if symbol.space == "shared" else address

    if executable.is_cooperative:  # the driver gives such a launch a counter for its barrier
        counter = memory.add(Region("the grid's barrier", "global", 8, data=np.zeros(8, np.uint8)))
        for name, half in zip(GRID_BARRIER, divmod(counter.address, 1 << 32), strict=True):
            registers[name] = uniform(half, U32)
    if FIRST_REGISTERS in executable.blocks[0].live:
        registers[FIRST_REGISTERS] = uniform(registers_to_trade(launch.program), U32)
    for pointer in launch.pointers():
        memory.attach(_argument_region(pointer), pointer.buffer.allocation)
    for i, (name, value) in enumerate(zip(executable.parameters, launch.values(), strict=True)):
        if name in executable.all_symbols or isinstance(value, TensorMap):
            # A struct, a number wrapped in one, as `half` is, or any `__grid_constant__`.
            raw = _bytes_of(value)
            region = Region(
                launch.program.parameters[i].name, "param", len(raw), len(raw), data=raw
            )
            registers[name] = uniform(memory.add(region).address, I64)
        elif isinstance(value, Buffer):
            registers[name] = uniform(value.address, I64)
        else:
            registers[name] = value.reshape(1, 1)
    return Layout(memory, registers)


def _coordinates(name: str, numbers: Array, extent: tuple[int, int, int]) -> Registers:
    """The x, y and z of threads or blocks, which are numbered with x running fastest."""
    registers = {}
    for axis, size in zip("xyz", extent, strict=True):
        registers[f"%{name}.{axis}"] = (numbers % size).astype(U32) if size > 1 else uniform(0, U32)
        registers[f"%n{name}.{axis}"] = uniform(size, U32)
        numbers = numbers // size
    return registers


def _thread_registers(launch: Launch) -> Registers:
    threads = np.arange(launch.warps * WARP, dtype=U32)[None, :]
    own = np.uint32(1) << threads % WARP
    masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": ~(2 * own - 1), "ge": ~(own - 1)}
    return {
        **_coordinates("tid", threads, launch.block),
        **_coordinates("ctaid", uniform(0, U32), launch.grid),  # until a batch has its own
        **{f"%lanemask_{name}": mask for name, mask in masks.items()},
        "%laneid": threads % WARP,
        "%warpid": threads // WARP,
        "%dynamic_smem_size": uniform(launch.shared_bytes, U32),
        RESERVED_SHARED: uniform(0, U32),
        "WARP_SZ": uniform(WARP, U32),
    }


def clusters_of(launch: Launch, executable: Executable, blocks: Array) -> Array:
    """The clusters that hold these blocks: a row for each, with its blocks by rank."""
    if math.prod(shape := launch.cluster or executable.cluster) == 1:
        return blocks[:, None]
    grid, sides = launch.grid[::-1], np.array(shape[::-1])[:, None]
    corners = np.ravel_multi_index(tuple(np.unravel_index(blocks, grid) // sides * sides), grid)
    members = np.ravel_multi_index(tuple(np.indices(shape[::-1])), grid).ravel()
    return np.asarray(np.unique(corners)[:, None] + members)


def start_batch(
    run: Run, launch: Launch, executable: Executable, registers: Registers, groups: Array
) -> Batch:
    """A batch of these clusters. `registers` are those that are alike for every block."""
    blocks = np.sort(groups, axis=None)
    batch = Batch(run, blocks, registers | _coordinates("ctaid", blocks[:, None], launch.grid))
    if executable.has_clusters:
        place = np.argsort(groups, axis=None)[:, None]
        batch.cluster = np.searchsorted(blocks, groups)[place[:, 0] // groups.shape[1]]
        batch.registers |= {
            "%cluster_ctarank": (place % groups.shape[1]).astype(U32),
            "%cluster_nctarank": uniform(groups.shape[1], U32),
            "%is_explicit_cluster": uniform(groups.shape[1] > 1, BOOL),
        }
        sides = launch.cluster or executable.cluster
        for axis, side, blocks_along in zip("xyz", sides, launch.grid, strict=True):
            outer, inner = np.divmod(batch.registers[f"%ctaid.{axis}"], np.uint32(side))
            batch.registers |= {
                f"%clusterid.{axis}": outer,
                f"%nclusterid.{axis}": uniform(blocks_along // side, U32),
                f"%cluster_ctaid.{axis}": inner,
                f"%cluster_nctaid.{axis}": uniform(side, U32),
            }
    return batch
