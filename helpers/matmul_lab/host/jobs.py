"""A launch as a program has asked for it, and what came of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..compiler.program import Parameter
from ..devices.simulator import Finding, Simulation
from ..errors import Fault
from ..runtime.launch import Launch, Pointer, Struct
from ..runtime.memory import Buffer
from ..runtime.tilings import ADDRESS_AT, MAP_BYTES, Tiling
from .heap import BYTE, Block, Heap
from .sources import Place
from .tensor_maps import TensorMaps

POINTER_BYTES = 8


class Use(NamedTuple):
    """The first and the last byte of a block that a kernel used in one way."""

    kind: str  # "read", "write" or "atomic"
    block: Block
    first: int
    last: int


@dataclass(frozen=True)
class Effects:
    """As much as is known of what a launch did."""

    uses: tuple[Use, ...] = ()
    findings: tuple[tuple[Fault, Finding, Block | None], ...] = ()
    printed: str = ""
    caveats: tuple[str, ...] = ()
    presumed: frozenset[Block] = frozenset()  # to be written, although no use was seen

    @classmethod
    def of(
        cls, simulation: Simulation, find: Callable[[int], tuple[Block, int] | None]
    ) -> "Effects":
        """`find` gives the block and the offset for one of the simulator's addresses."""
        uses, findings = [], []
        for kind, first, last in simulation.uses:
            if found := find(first):
                uses.append(Use(kind, *found, found[1] + last - first))
        for fault, finding in zip(simulation.faults, simulation.findings, strict=True):
            found = find(finding.region.address) if finding.region else None
            findings.append((fault, finding, found[0] if found else None))
        return cls(tuple(uses), tuple(findings), simulation.printed, simulation.caveats)

    def blocks(self, *kinds: str) -> set[Block]:
        return {use.block for use in self.uses if use.kind in kinds}

    @property
    def written(self) -> set[Block]:
        return self.blocks("write", "atomic") | self.presumed


class Argument(NamedTuple):
    """A pointer among a launch's arguments."""

    name: str
    address: int
    block: Block | None  # None unless it points into a live one
    parameter: Parameter
    is_field: bool

    @property
    def may_lead_to_maps(self) -> bool:
        """Whether it points to structs or to plain bytes."""
        return self.parameter.dtype is None or self.parameter.dtype.itemsize == 1


class PassedMap(NamedTuple):
    """A tensor map that is an argument, or is inside one."""

    number: int  # of the argument
    offset: int
    tiling: Tiling
    matrix: Pointer | None  # None unless it lies in a live block


@dataclass(frozen=True)
class Job:
    launch: Launch
    place: Place
    pointers: tuple[Argument, ...]
    variables: tuple[Block, ...]  # of its module
    maps: tuple[PassedMap, ...] = ()

    def for_simulator(self) -> "Job":
        """With each of `maps` in the simulator's form, whose address is a struct's pointer."""
        args = list(self.launch.args)
        for number, offset, tiling, matrix in self.maps:
            numbers, pointers = args[number]
            raw = (tiling._replace(address=0) if matrix else tiling).packed()
            pointers += ((offset + ADDRESS_AT, matrix),) if matrix else ()
            args[number] = Struct(numbers[:offset] + raw + numbers[offset + MAP_BYTES :], pointers)
        return replace(self, launch=replace(self.launch, args=tuple(args)))

    @property
    def blocks(self) -> list[Block]:
        """Those that it is given. It may reach others, through pointers that these hold."""
        return list(dict.fromkeys([*(p.block for p in self.pointers if p.block), *self.variables]))

    @property
    def form(self) -> tuple[object, ...]:
        """All about it, apart from where its arrays are and what they hold."""
        launch, blocks = self.launch, self.blocks
        numbers = [
            arg.numbers if isinstance(arg, Struct) else arg.tobytes()
            for arg in launch.args
            if not isinstance(arg, Buffer)
        ]
        pointers = [
            (blocks.index(p.block), p.address - p.block.address, p.block.size)
            if p.block and p.parameter.dtype is not None
            else p.address
            for p in self.pointers
        ]
        shape = launch.grid, launch.block, launch.shared_bytes, launch.cluster
        return launch.program, *shape, *numbers, *pointers


def size_of(parameter: Parameter) -> int:
    if parameter.is_array:
        return POINTER_BYTES
    return parameter.dtype.itemsize if parameter.dtype is not None else parameter.size


def _pointer_fields(
    struct: Parameter, name: str, start: int
) -> Iterator[tuple[str, int, Parameter]]:
    for field in struct.fields:
        for index in range(math.prod(field.shape) if field.is_array or field.fields else 0):
            full = f"{name}.{field.name}" + (f"[{index}]" if field.shape else "")
            offset = start + field.offset + index * size_of(field)
            if field.is_array:
                yield full, offset, field
            else:
                yield from _pointer_fields(field, full, offset)


class _Decoder:
    def __init__(self, heap: Heap) -> None:
        self._heap, self.pointers = heap, list[Argument]()
        self._buffers: dict[int, Buffer] = {}

    def _buffer(self, name: str, raw: bytes, parameter: Parameter, is_field: bool) -> Buffer | None:
        """The array from a pointer on. Any other address goes to the kernel as it is."""
        address = int(np.frombuffer(raw, np.uint64)[0])
        block = found if (found := self._heap.at(address)) and found.held else None
        self.pointers.append(Argument(name, address, block, parameter, is_field))
        if block and address not in self._buffers:
            offset, dtype = address - block.address, parameter.dtype or BYTE
            count = (block.size - offset) // dtype.itemsize
            rest = block.buffer.rows(
                offset, offset + count * dtype.itemsize if count else block.size
            )
            if count:
                is_local = isinstance(rest.array, np.ndarray)  # a GPU needs only the address
                array = rest.array.view(dtype) if is_local else rest.array
                rest = replace(rest, shape=(count,), dtype=dtype, array=array)
            self._buffers[address] = rest
        return self._buffers.get(address)

    def matrix(self, name: str, tiling: Tiling) -> Pointer | None:
        """The array that a tensor map describes, which the kernel is thereby given."""
        parameter = Parameter(name, np.dtype(f"u{tiling.itemsize}"), True)
        buffer = self._buffer(name, np.uint64(tiling.address).tobytes(), parameter, True)
        return Pointer(name, buffer) if buffer else None

    def decode(self, parameter: Parameter, raw: bytes) -> object:
        if parameter.is_array:
            buffer = self._buffer(parameter.name, raw, parameter, False)
            return buffer or np.frombuffer(raw, np.uint64)[0]
        if parameter.dtype is not None:
            return np.frombuffer(raw, parameter.dtype)[0]
        numbers, pointers = bytearray(raw), []
        for name, offset, field in _pointer_fields(parameter, parameter.name, 0):
            part = slice(offset, offset + POINTER_BYTES)
            if buffer := self._buffer(name, raw[part], field, True):
                numbers[part] = bytes(POINTER_BYTES)
                pointers.append(
                    (offset, Pointer(name, buffer, field.is_const, field.dtype is None))
                )
        return Struct(bytes(numbers), tuple(pointers))


def job_of(
    bare: Launch,
    arguments: Sequence[bytes],
    place: Place,
    heap: Heap,
    variables: Sequence[Block],
    maps: TensorMaps,
) -> Job:
    """From a launch that lacks its arguments, and the bytes of each."""
    decoder, parameters = _Decoder(heap), bare.program.parameters
    args = tuple(map(decoder.decode, parameters, arguments))
    passed = tuple(
        PassedMap(number, offset, tiling, decoder.matrix(parameters[number].name, tiling))
        for number, raw in enumerate(arguments)
        for offset, tiling in maps.within(raw)
    )
    holders = {p.block: p.name for p in decoder.pointers if p.block and p.may_lead_to_maps}
    for block, name in (holders | {block: block.name for block in variables}).items():
        for _, tiling in maps.held_by(block):
            decoder.matrix(name, tiling)
    return Job(replace(bare, args=args), place, tuple(decoder.pointers), tuple(variables), passed)
