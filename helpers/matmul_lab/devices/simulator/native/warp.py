"""One warp in one basic block, as it is traced.

It offers the steps of `isa` what a `Batch` does, so they write their own machine code. Between
basic blocks, registers lie in the warp's frame, where the interpreter can read them too.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....runtime.specs import WARP
from ...ptx.instruction import Instruction, Register
from ...ptx.values import BITS, BOOL, TYPES, U32, U64, Type, as_type, reader
from ..engine.events import Rule
from ..engine.regions import FIRST_ALLOCATION, PRIVATE, WINDOW
from .records import CONTEXT, FRAME, LANES, fail
from .tracing import Function, Record, Stack, Untraceable, Value

BLOCK_REGISTERS = ("%ctaid.x", "%ctaid.y", "%ctaid.z")  # which are in the context


class Slot(NamedTuple):
    """Where a register lies in a frame. A predicate is a word, with a bit for each lane."""

    offset: int
    dtype: Type
    lanes: int


def lay_out_frame(
    code: Iterable[Instruction], kept: Iterable[str], varying: set[str], start: int
) -> tuple[dict[str, Slot], int]:
    """A slot for each of these registers, as wide as any use of it; and the frame's bytes."""
    sizes: dict[str, int] = {}
    for i in code:
        for operand in (*i.results, *i.args, *(address.base for address in i.addresses), i.guard):
            if isinstance(operand, Register) and operand.type:
                size = TYPES[operand.type].itemsize if operand.type in TYPES else 8
                size = 0 if operand.type == "pred" else 4 if operand.type.endswith("x2") else size
                sizes[operand.name] = max(size, sizes.get(operand.name, 0))
    slots = {}
    for name in sorted(
        kept, key=lambda name: (name not in varying or not sizes.get(name, 8), name)
    ):
        size = sizes.get(name, 4 if name.startswith("%") else 8)
        lanes = WARP if name in varying else 1
        slots[name] = Slot(start, BITS[size] if size else BOOL, lanes)
        start += max(size * lanes, 64) if size and lanes > 1 else 8
    return slots, -(-start // 64) * 64


class _Registers:
    """Those that are in memory are loaded when they are read, and again after a call."""

    def __init__(self, load: Callable[[str], Any]) -> None:
        self.values: dict[str, Any] = {}
        self.sources: dict[str, Callable[[], Any]] = {}
        self.loaded: dict[str, Any] = {}
        self._load = load

    def get(self, name: str, default: Any = None) -> Any:
        if name in self.values:
            return self.values[name]
        if name not in self.loaded:
            self.loaded[name] = self.sources[name]() if name in self.sources else self._load(name)
        return self.loaded[name]


class Warp:
    shape, threads, offer = (1, WARP), LANES[None, :], None

    def __init__(self, f: Function, slots: Mapping[str, Slot], bits: Value) -> None:
        self.f, self.bits = f, bits  # the running lanes
        self.context, self.frame = Record(f, f.args[0], CONTEXT), Record(f, f.args[1], FRAME)
        self.mask = self.active = bits.unpacked()
        self.registers, self._slots = _Registers(self._load), slots
        self._failures: list[Any] = []
        self.lasting: set[str] = set()  # the results of this instruction that outlast the block
        self.kept: set[str] = set()  # the registers that waiting lanes need

    def _load(self, name: str, is_shared: bool = False) -> Value:
        if name in BLOCK_REGISTERS:
            return self.context[name]
        offset, dtype, lanes = self._slots[name]
        if dtype != BOOL:
            return self.f.load(self.frame.address + offset, dtype, lanes, is_shared)
        word = self.f.load(self.frame.address + offset, U32)
        return word.unpacked() if lanes > 1 else word != 0

    def read(self, operand: Any, dtype: Type) -> Any:
        return reader(operand, dtype)(self.registers)  # type: ignore[arg-type]

    def write(self, name: str, value: Any) -> None:
        if not isinstance(value, Value):
            value = np.reshape(value, (1, -1))
        self.registers.values[name] = value
        if name in self.lasting:
            offset, dtype, lanes = self._slots[name]
            new: Any = self.f.value(as_type(value, dtype), None, lanes)
            if name in self.kept:  # LLVM would make a masked store of a plain load, which is slow
                new = np.where(self.mask, new, self._load(name, is_shared=True))
            self.f.store(self.frame.address + offset, new.packed() if dtype == BOOL else new)

    def write_all(self, names: Sequence[str], values: Iterable[Any]) -> None:
        for name, value in zip(names, values, strict=True):
            self.write(name, value)

    def defer(self, name: str, source: Callable[[], Any]) -> None:
        """Set a register to what is in a buffer, without loading that yet."""
        if name in self.lasting:
            return self.write(name, source())
        self.registers.values.pop(name, None)
        self.registers.loaded.pop(name, None)
        self.registers.sources[name] = source

    def call(self, callee: Any, *args: Any) -> None:
        self.f.call(callee, *args)
        self.registers.loaded.clear()

    def lanes_of(self, truths: Any) -> Value:
        """A bit for each running lane for which this holds."""
        return self.f.value(truths, BOOL).packed() & self.bits  # type: ignore[no-any-return]

    def fail_if(self, lanes: Any) -> None:
        """Fail if any of a word's bits is set."""
        self._failures.append(lanes)

    def note_failures(self) -> None:
        if self._failures:
            failed = functools.reduce(operator.or_, self._failures, self.context["has_failed"])
            self.context["has_failed"] = failed

    def give_up(self, results: Sequence[str]) -> None:
        fail(self.context)
        self.write_all(results, [np.zeros((1, 1), U64)] * len(results))

    # What follows is as in `Batch`.

    def require(self, rule: Rule, line: int, is_broken: Any, *region: Any, **facts: Any) -> None:
        if is_broken.any():
            self.fail_if(self.lanes_of(is_broken))

    def spread(self, mask: Any) -> Any:
        return mask

    def warps(self, values: Any) -> Any:
        return values

    def take(self, values: Any, source: Any) -> Value:
        f, values = self.f, self.f.value(values, None, WARP)
        if not isinstance(source, Value):
            return values.shuffle(source)  # type: ignore[no-any-return]
        f.store(table := f.scratch(8 * WARP, "offered"), values)
        f.store(sources := f.scratch(WARP, "sources"), f.value(source & WARP - 1, "u1", WARP))
        taken = f.scratch(8 * WARP, "taken")
        with f.count(WARP) as lane:
            place = table + f.load(sources + lane, "u1") * np.uint64(values.itemsize)
            f.store(taken + lane * values.itemsize, f.load(place, values.dtype))
        return f.load(taken, values.dtype, WARP)

    def ballot(self, votes: Any) -> Value:
        return self.f.value(votes, BOOL).packed()

    def each_lane(self, values: Any) -> Stack:
        if isinstance(values, Value):
            return Stack([values[lane] for lane in range(WARP)])
        return Stack(list(np.resize(values, (WARP, 1, 1))))

    def tally(self, votes: Any) -> tuple[Value, Value]:
        """The votes were added up at the barrier, which every thread must reach."""
        return self.context["voted"], self.context["threads"]

    def is_in(self, space: str, address: Any) -> Any:
        window, context = address.view(U64) >> WINDOW, self.context
        if space in ("shared", "local"):
            return window - context[space] < context[f"{space}_count"]
        if space != "global":
            raise Untraceable(space)
        self.fail_if(context["has_constants"])  # which are allocations too
        return (window != 0) & ((window < PRIVATE) | (window >= FIRST_ALLOCATION))
