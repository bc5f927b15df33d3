"""The instruction table: each opcode's operands, effects, cost and meaning.

Every pass over a kernel asks this table what an instruction is, and an opcode with no row is
refused. Only the rows of control flow are written here. Each other stands with the function that
runs it, in `simulator.isa`, so adding an opcode is one use of `implements`.
"""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

ALL = slice(None)


class Effect(enum.Enum):
    COMPUTE = "works out its results from the thread's own arguments, and does nothing else"
    EXCHANGE = "works out its results from other threads' arguments too"
    LOAD = "reads memory"
    STORE = "writes memory"
    UPDATE = "reads and writes memory"
    ORDER = "puts accesses in order"
    CONTROL = "ends a basic block"
    OTHER = "is kept as it is, in its place"


class Pipe(enum.Enum):
    """The units of a multiprocessor. Every instruction also takes an issue slot."""

    FLOAT32 = "float32 sums and products"
    HALF = "the same for half and half2"
    INTEGER = "logic, comparisons and selections"
    SUM = "integer sums and left shifts, which either integer pipe can do"
    MULTIPLY = "integer products"
    FLOAT64 = "float64 sums and products"
    SPECIAL = "reciprocals, roots, exponentials and conversions"
    TENSOR = "matrix products"
    SHUFFLE = "exchanges between lanes"
    MEMORY = "loads, stores and atomics"
    CONTROL = "branches and barriers"
    OTHER = "those that need no more than their slot"


Cost = Mapping[Pipe, float]
Builder = TypeVar("Builder", bound=Callable[..., Any])


@dataclass(frozen=True)
class Opcode:
    """A row. Those of its fields that are functions take an `Instruction`, unless they say."""

    effect: Effect

    # Its operands
    has_results: bool = False  # whether PTX writes them as the first operand
    most_results: int = 1  # of arithmetic
    # The arguments that are only numbers to work on. The rest, and every address and guard, steer.
    data: slice | None = None
    moved: slice | None = None  # those whose bits reach the results without being computed with
    is_copy: bool = False  # whether they reach them whole
    has_mask: bool = False  # whether the last argument names the lanes that must meet here

    # Its meaning
    expand: Callable[[Any], list[Any]] | None = None  # the instructions that it is loaded as
    build: Callable[[Any], Any] | None = None  # its step. It raises KeyError for an unknown form.
    meaning: Callable[..., Any] | None = None  # of arithmetic: a function of its `Modifiers`
    # What it would make of its arguments if no number overflowed, and how C writes that
    exact: tuple[Callable[..., Any], str] | None = None
    is_linear: bool = False  # whether even steps in an argument make even steps in its result

    # Its effects, in more detail
    access: str = ""  # "read", "write" or "atomic", if each thread makes one plain access
    by_unit: bool = False  # whether its accesses are another unit's, and no request of a warp
    is_deferred: bool = False  # whether it is a copy that lands when its thread waits for it
    is_async: bool = False  # whether a barrier may pass while it is under way, and not order it
    is_bulk: bool = False  # whether it is a copy of the copy engine's
    is_fence: bool = False
    is_barrier: bool = False  # whether it is one of a block's numbered barriers
    polls: bool = False  # whether it only tests if a barrier has opened
    needs_cluster: bool = False
    product: str = ""  # "warp" or "warpgroup", if that many threads multiply matrices in it
    by_warpgroup: bool = False  # whether four warps run it as one

    # Its cost
    cost: Cost | Callable[[Any], Cost] | None = None  # in machine instructions
    flops: int | Callable[[Any], int] = 0  # for each float of its result; or a thread's in all
    is_timed: bool = True  # whether a prediction knows what it costs
    weight: int = 0  # for each result, the ordinary instructions that take as long to simulate


OPCODES: dict[str, Opcode] = {}
UNKNOWN = Opcode(Effect.OTHER)


def define(names: str, effect: Effect, **row: Any) -> None:
    """Give each of these opcodes a row. The keywords are the fields of `Opcode`."""
    row.setdefault("has_results", effect in (Effect.COMPUTE, Effect.EXCHANGE, Effect.LOAD))
    OPCODES.update(dict.fromkeys(names.split(), Opcode(effect, **row)))


def implements(names: str, effect: Effect, **row: Any) -> Callable[[Builder], Builder]:
    """The same, with the function below as the one that makes their steps."""

    def register(build: Builder) -> Builder:
        define(names, effect, build=build, **row)
        return build

    return register


define("bra ret exit trap", Effect.CONTROL)
define("bar barrier", Effect.CONTROL, is_barrier=True)
define("meet", Effect.CONTROL, data=slice(1, None), cost={})  # where a warp's lanes gather
define("call label", Effect.OTHER)


def split(name: str) -> tuple[str, tuple[str, ...]]:
    """`wmma.load.a.sync` as its opcode and its modifiers. `shared::cta` is just `shared`."""
    parts = [part.split("::")[0] for part in name.split(".")]
    length = next((n for n in (4, 3, 2) if ".".join(parts[:n]) in OPCODES), 1)
    return ".".join(parts[:length]), tuple(parts[length:])
