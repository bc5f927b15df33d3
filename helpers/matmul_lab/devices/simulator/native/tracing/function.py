"""A function that is being traced: its arguments, its use of memory, and its control flow.

An address is a 64-bit whole number.
"""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import ufuncs  # noqa: F401 (which fills in the operations)
from .code import Code, Type, element_type, suffix, vector_of
from .values import BOOL, OPERATIONS, U32, U64, Untraceable, Value, traced

Shape = tuple[Type, int]  # of an argument: its type, and its lanes
_LARGE = 4000  # lines
_WEIGHTS = {True: ', !prof !{!"branch_weights", i32 1, i32 2000}', False: ""}


class Loop(NamedTuple):
    """The values that change from one iteration to the next."""

    values: list[Value]
    label: str
    line: int  # where the instructions that choose them are


class Function(Code):
    """It returns a 32-bit whole number."""

    def __init__(self, name: str, *shapes: Shape) -> None:
        super().__init__()
        self.name, self.label = name, "start"
        self.args = [Value(self, f"%a{i}", *shape) for i, shape in enumerate(shapes)]
        self._stack: dict[str, str] = {}

    @property
    def is_large(self) -> bool:
        """Whether the time to compile it has come to matter more than the time that it takes."""
        return len(self.lines) > _LARGE

    @property
    def text(self) -> str:
        heading = f"define i32 @{self.name}({', '.join(arg.typed for arg in self.args)}) nounwind"
        return "\n".join([heading + " {", "start:", *self._stack.values(), *self.lines, "}"])

    def value(self, operand: Any, dtype: Any = None, size: int = 0) -> Value:
        return traced(self, operand, dtype, size)

    def scratch(self, size: int, name: str = "") -> Value:
        """The address of some bytes on the stack. Those that are asked for by name are reused."""
        name = f"%{name or self.fresh()}.{size}"
        self._stack[name] = (
            f"{name}.p = alloca i8, i32 {size}, align 64\n{name} = ptrtoint i8* {name}.p to i64"
        )
        return Value(self, name, U64)

    def _pointer(self, address: Any, to: str) -> str:
        return f"{to}* " + self.define(f"inttoptr {self.value(address, U64).typed} to {to}*")

    def load(self, address: Any, dtype: Any, size: int = 1, is_shared: bool = False) -> Value:
        """If it `is_shared`, another thread may have written it at any time."""
        kind = vector_of(element_type(np.dtype(dtype)), size)
        text = f"load {'volatile ' * is_shared}{kind}, {self._pointer(address, kind)}, align 1"
        return Value(self, self.define(text, is_pure=False), np.dtype(dtype), size)

    def store(self, address: Any, value: Any, mask: Value | None = None) -> None:
        """With a mask, nothing is written for the lanes that it leaves out."""
        value = self.value(value)
        pointer = self._pointer(address, value.type)
        if mask is None:
            return self.lines.append(f"store {value.typed}, {pointer}, align 1")
        kind, (to, at) = suffix(value.dtype, value.size), pointer.rsplit(" ", 1)
        args = [(value.type, value.name), (to, at), ("i32", "1"), (mask.type, mask.name)]
        self.lines.append(self.intrinsic(f"masked.store.{kind}.p0{kind}", "void", args))

    def fill(self, address: Any, byte: int, size: Any) -> None:
        args = [("i8*", self._pointer(address, "i8")[4:]), ("i8", str(byte))]
        args += [("i64", self.value(size, U64).name), ("i1", "0")]
        self.lines.append(self.intrinsic("memset.p0i8.i64", "void", args))

    def copy(self, target: Any, source: Any, size: Any) -> None:
        args = [("i8*", self._pointer(address, "i8")[4:]) for address in (target, source)]
        args += [("i64", self.value(size, U64).name), ("i1", "0")]
        self.lines.append(self.intrinsic("memcpy.p0i8.p0i8.i64", "void", args))

    def release(self, address: Any) -> None:
        """Zero a word of memory, once all earlier accesses can be seen."""
        self.lines.append(f"store atomic i32 0, {self._pointer(address, 'i32')} release, align 4")

    def exchange(self, address: Any, number: int) -> Value:
        """Swap a word of memory, atomically and in order with all other accesses."""
        text = f"atomicrmw xchg {self._pointer(address, 'i32')}, i32 {number} acq_rel"
        return Value(self, self.define(text, is_pure=False), U32)

    def call(self, callee: "Function | Value | int", *args: Any) -> Value:
        """Call a function of the same library, or one at an address."""
        values = [self.value(arg) for arg in args]
        if isinstance(callee, Function):
            target = f"@{callee.name}"
        else:
            kind = f"i32 ({', '.join(value.type for value in values)})"
            target = self._pointer(callee, kind).rsplit(" ", 1)[1]
        text = f"call i32 {target}({', '.join(value.typed for value in values)})"
        return Value(self, self.define(text, is_pure=False), U32)

    def start(self, label: str) -> None:
        """Begin a basic block."""
        self.lines.append(f"{label}:")
        self.label = label

    def jump(self, label: str) -> None:
        self.lines.append(f"br label %{label}")

    def branch(self, condition: Any, taken: str, rest: str, is_rare: bool = False) -> None:
        test = self.value(condition, BOOL).typed
        self.lines.append(f"br {test}, label %{taken}, label %{rest}{_WEIGHTS[is_rare]}")

    def jump_if(self, condition: Any, label: str, is_rare: bool = False) -> None:
        self.branch(condition, label, rest := self.fresh(), is_rare)
        self.start(rest)

    def switch(self, number: Value, labels: dict[int, str]) -> None:
        cases = " ".join(f"{number.type} {case}, label %{label}" for case, label in labels.items())
        self.lines.append(f"switch {number.typed}, label %{next(iter(labels.values()))} [{cases}]")

    def leave(self, result: Any = 0) -> None:
        self.lines.append(f"ret {self.value(result, U32).typed}")

    @contextlib.contextmanager
    def when(self, condition: Any, is_rare: bool = False) -> Iterator[None]:
        """What is traced inside runs only if the condition holds. It may end by leaving."""
        condition = self.value(condition, BOOL)
        with self.section() as after:
            self.branch(condition, inside := self.fresh(), after, is_rare)
            self.start(inside)
            yield

    @contextlib.contextmanager
    def section(self) -> Iterator[str]:
        """Gives the label of its end, to which the code inside may jump."""
        end, known = self.fresh(), self.known.copy()
        yield end
        if not self.lines[-1].startswith(("ret ", "br ")):
            self.jump(end)
        self.start(end)
        self.known = known

    def loop(self, *initial: Any) -> Loop:
        """Begin a loop's body, which `repeat` ends."""
        values, label = [self.value(each) for each in initial], self.fresh()
        before = self.label
        self.jump(label)
        self.start(label)
        line, changing = len(self.lines), []
        for value in values:
            name = self.define(f"phi {value.type} [{value.name}, %{before}]", is_pure=False)
            changing.append(Value(self, name, value.dtype, value.size))
        return Loop(changing, label, line)

    def repeat(self, loop: Loop, condition: Any, *values: Any, is_rare: bool = False) -> None:
        """Go round again with these values, if the condition holds."""
        for i, (old, new) in enumerate(zip(loop.values, values, strict=True)):
            name = self.value(new, old.dtype, old.size).name
            self.lines[loop.line + i] += f", [{name}, %{self.label}]"
        self.jump_if(condition, loop.label, is_rare)

    @contextlib.contextmanager
    def count(self, stop: Any) -> Iterator[Value]:
        """A loop from 0 up to a number, which is at least 1."""
        loop = self.loop(np.uint64(0))
        yield (index := loop.values[0])
        self.repeat(loop, index + 1 < self.value(stop, U64), index + 1)

    @contextlib.contextmanager
    def each_bit(self, bits: Value) -> Iterator[Value]:
        """A loop over the numbers of a word's set bits, of which it has at least one."""
        loop = self.loop(bits)
        yield (left := loop.values[0]).lowest_bit()
        self.repeat(loop, left & left - 1 != 0, left & left - 1)


class Record:
    """A NumPy record in memory, whose fields traced code gets and sets by name."""

    def __init__(self, function: Function, address: Any, dtype: Type) -> None:
        self._function, self.address = function, address
        self._fields: Any = dtype.fields

    def at(self, field: str) -> Any:
        return self.address + self._fields[field][1]

    def __getitem__(self, field: str) -> Value:
        dtype = self._fields[field][0]
        return self._function.load(
            self.at(field), dtype.base, dtype.itemsize // dtype.base.itemsize
        )

    def add(self, field: str, amount: Any) -> None:
        self[field] = self[field] + amount

    def __setitem__(self, field: str, value: Any) -> None:
        dtype = self._fields[field][0]
        size = dtype.itemsize // dtype.base.itemsize
        self._function.store(self.at(field), self._function.value(value, dtype.base, size))


class _Ufunc(ctypes.Structure):
    """The start of a `PyUFuncObject`, as NumPy's C interface documents it."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("loops", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    )


def _numpys_own(ufunc: np.ufunc, *operands: Value) -> Value:
    """Call the very loop that NumPy would, so that a sine or a logarithm has the same bits."""
    first, function = operands[0], operands[0].code
    kinds = f"{first.dtype.char * len(operands)}->{first.dtype.char}"
    if kinds not in ufunc.types:
        raise Untraceable(ufunc.__name__)
    assert isinstance(function, Function)
    inside, which = _Ufunc.from_address(id(ufunc)), ufunc.types.index(kinds)
    # Each has room to spare, or NumPy might think that they overlap.
    size = 2 * first.size * first.itemsize + 64
    arrays = [function.scratch(size, f"array{i}") for i in range(ufunc.nargs)]
    for array, operand in zip(arrays, operands, strict=False):
        function.store(array, operand)
    data = inside.data[which] if inside.data else 0
    rows: dict[str, list[Any]]
    rows = {"arrays": arrays, "sizes": [first.size], "strides": [first.itemsize] * len(arrays)}
    tables = [_table(function, *row) for row in rows.items()]
    function.call(inside.loops[which], *tables, np.uint64(data))
    return function.load(arrays[-1], first.dtype, first.size)


def _table(function: Function, name: str, numbers: Sequence[Any]) -> Value:
    table = function.scratch(8 * len(numbers), name)
    for i, number in enumerate(numbers):
        function.store(table + 8 * i, function.value(number, U64))
    return table


OPERATIONS["any"] = _numpys_own
