"""Lay out the memory and the first registers of a launch."""

import re

import numpy as np

from ...runtime.launch import POISON, WARP, Array, Launch
from .inline import refuse
from .loader import Executable
from .memory import MOST_SHARED_REGIONS, Memory, Region, shorten
from .ptx import Symbol, is_number
from .values import BITS, I64, U32, Registers, literal, uniform

ALIGNMENT = 256  # of every allocation, as with cudaMalloc


def _plain_name(symbol: str) -> str:
    """`tile` from `_ZZ6kernelPfE4tile`, which is how C++ spells a function's variable."""
    for found in re.finditer(r"E(\d+)", symbol):
        rest = re.sub(r"_\d+$", "", symbol[found.end() :])
        if len(rest) == int(found[1]):
            return rest
    return "a local variable" if symbol.startswith("__local_depot") else symbol


def _initial_bytes(symbol: Symbol) -> Array:
    data = np.zeros(symbol.size, np.uint8)
    for i, text in enumerate(symbol.initial):
        if not is_number(text):
            raise refuse(f"`{_plain_name(symbol.name)}`, which starts out as an address", 1)
        data.view(BITS[symbol.itemsize])[i] = literal(text, BITS[symbol.itemsize]).item()
    return data


def shared_layout(executable: Executable) -> tuple[dict[str, int], int]:
    """Where each shared symbol starts, and the bytes declared. Dynamic memory comes last."""
    starts, end = {}, 0
    for symbol in sorted(executable.symbols, key=lambda each: each.is_external):
        if symbol.space == "shared":
            starts[symbol.name] = end = end + -end % (16 if symbol.is_external else symbol.align)
            end += symbol.size
    return starts, end


def _argument_region(name: str, array: Array) -> Region:
    data = array.reshape(-1).view(np.uint8)
    words = data[: len(data) // 4 * 4].view(U32)
    return Region(
        name, "global", len(data), array.itemsize, array.shape, array.ctypes.data % ALIGNMENT,
        watch_unwritten=bool((words == POISON * 0x10001).any()), data=data,
    )  # fmt: skip


def _symbol_region(launch: Launch, executable: Executable, symbol: Symbol, start: int) -> Region:
    region = Region(_plain_name(symbol.name), symbol.space, symbol.size, start=start)
    if variable := executable.variables.get(symbol.name):
        region.name, region.itemsize, region.shape = (
            variable.name,
            variable.itemsize,
            variable.shape,
        )
    if symbol.space in ("global", "const"):
        region.data = launch.program.storage.setdefault(symbol.name, _initial_bytes(symbol))
    elif symbol.is_external:
        region.size, region.shape, region.is_dynamic = launch.shared_bytes, (), True
    region.watch_unwritten = symbol.space == "shared" or (
        symbol.space == "local" and bool(variable)
    )
    return region


def lay_out(launch: Launch, executable: Executable) -> tuple[Memory, Registers]:
    """A region for every array, and the registers that are alike for every block."""
    memory, registers = Memory(), _thread_registers(launch)
    starts, _ = shared_layout(executable)
    if len(starts) > MOST_SHARED_REGIONS:
        raise refuse(f"a kernel with more than {MOST_SHARED_REGIONS} shared arrays", 1)
    dynamic = None  # every `extern __shared__` array is the same memory
    for symbol in sorted(executable.symbols, key=lambda each: each.space != "shared"):
        region = _symbol_region(launch, executable, symbol, starts.get(symbol.name, 0))
        if region.is_dynamic:
            region = dynamic = dynamic or memory.add(region)
        else:
            memory.add(region)
        address = uniform(region.address, I64)
        registers[symbol.name] = shorten(address) if symbol.space == "shared" else address

    regions: dict[int, Region] = {}  # an array that is passed twice is one region
    for parameter, arg in zip(launch.program.parameters, launch.args, strict=True):
        if parameter.is_array and id(arg) not in regions:
            regions[id(arg)] = memory.add(_argument_region(parameter.name, arg))
    for name, value in zip(executable.parameters, launch.values(), strict=True):
        is_array = id(value) in regions
        registers[name] = (
            uniform(regions[id(value)].address, I64) if is_array else value.reshape(1, 1)
        )
    return memory, registers


def _coordinates(name: str, numbers: Array, extent: tuple[int, int, int]) -> Registers:
    """The x, y and z of threads or blocks, which are numbered with x running fastest."""
    registers = {}
    for axis, size in zip("xyz", extent, strict=True):
        registers[f"%{name}.{axis}"] = (numbers % size).astype(U32) if size > 1 else uniform(0, U32)
        registers[f"%n{name}.{axis}"] = uniform(size, U32)
        numbers = numbers // size
    return registers


def _thread_registers(launch: Launch) -> Registers:
    threads = np.arange(-(-launch.threads // WARP) * WARP, dtype=U32)[None, :]
    own = np.uint32(1) << threads % WARP
    masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": ~(2 * own - 1), "ge": ~(own - 1)}
    return {
        **_coordinates("tid", threads, launch.block),
        **{f"%lanemask_{name}": mask for name, mask in masks.items()},
        "%laneid": threads % WARP,
        "%warpid": threads // WARP,
        "%dynamic_smem_size": uniform(launch.shared_bytes, U32),
        "WARP_SZ": uniform(WARP, U32),
    }


def block_registers(launch: Launch, blocks: Array) -> Registers:
    return _coordinates("ctaid", blocks[:, None], launch.grid)
