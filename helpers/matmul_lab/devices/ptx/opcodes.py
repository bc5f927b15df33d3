"""The instruction table: each opcode's operands, effects, cost and meaning.

Every pass over a kernel asks this table what an instruction is, and never reads its name. An opcode
with no row is refused. Only the rows of control flow are written here. Each other stands with the
function that runs it, in `simulator.isa`, so adding an opcode touches one place.
"""

import enum
import functools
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


class Role(enum.Enum):
    """What a pass may take an opcode for. Most have no role, and only their effect is relied on."""

    NONE = "is nothing that a pass looks for"
    # Control flow
    LABEL = "marks a place"
    JUMP = "goes to a label"
    CALL = "calls a function"
    RETURN = "leaves a function"
    EXIT = "ends its thread"
    TRAP = "stops the launch"
    BARRIER = "waits for the rest of its block"
    RENDEZVOUS = "waits for the lanes that a mask names"
    # Arithmetic that a pass can reason about
    COPY = "copies, packs or unpacks registers"
    CAST = "makes a pointer of another kind"
    CONVERT = "gives a number another type"
    SELECT = "chooses one of two values by a predicate"
    COMPARE = "sets a predicate"
    ADD, SUBTRACT, NEGATE = "a + b", "a - b", "-a"
    MULTIPLY, MULTIPLY_ADD, DIVIDE, REMAINDER = "a * b", "a * b + c", "a / b", "a % b"
    EXTREME = "takes the lesser or the greater of two"
    AND, OR, XOR, NOT, SHIFT_LEFT, SHIFT_RIGHT = "a & b", "a | b", "a ^ b", "~a", "a << b", "a >> b"
    EXTRACT = "takes out a bit field"
    # Memory
    LOAD, STORE, ATOMIC = "read", "write", "atomic"  # one plain access for each thread
    FENCE = "orders its thread's accesses"
    ASYNC_COPY = "starts a copy that lands when its thread waits for it"
    COPY_COMMIT = "makes a group of such copies"
    COPY_WAIT = "waits for all but so many groups. With no number, it first commits"
    BULK_COPY = "starts a copy of the copy engine's"
    BULK_COMMIT = "makes a group of those"
    BULK_WAIT = "waits for groups of those"
    BARRIER_INIT = "sets up a barrier in memory"
    ARRIVE = "tells a barrier of its thread, or of bytes, and does not wait"
    COPY_ARRIVE = "has its copies tell a barrier when they land"
    REMOTE_ADDRESS = "finds a place in another block's shared memory"
    # Warps and tensor cores
    SHUFFLE = "takes a value from another lane"
    WARP_SYNC = "orders the accesses of a warp's lanes"
    SQUARES_LOAD = "loads 8 x 8 squares, from an address for each row"
    TRANSPOSE = "transposes such a square"
    FRAGMENT_LOAD, FRAGMENT_STORE = "loads a matrix", "stores a matrix"
    PRODUCT = "multiplies matrices that a warp holds"
    ASYNC_PRODUCT = "starts a product of a warpgroup's"
    PRODUCT_FENCE = "shows its registers to such products"
    PRODUCT_COMMIT = "makes a group of them"
    PRODUCT_WAIT = "waits for groups of them"
    # The rest
    CLOCK, SLEEP, PRINT = "reads a clock", "lets time pass", "prints"
    INDEX_CHECK = "tests each subscript of an access against its axis"
    SHADOW_LOAD, SHADOW_STORE = "reads shadow memory", "writes shadow memory"
    SHADOW_RECALL = "tests the shadow of a local variable that is kept in registers"
    SHADOW_USE = "tests a shadow register"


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


@dataclass(frozen=True, eq=False)
class Opcode:
    """A row. Those of its fields that are functions take an `Instruction`, unless they say."""

    effect: Effect
    role: Role = Role.NONE

    # Its operands
    has_results: bool = False  # whether PTX writes them as the first operand
    most_results: int = 1  # of arithmetic
    # The arguments that are only numbers to work on. The rest, and every address and guard, steer.
    data: slice | None = None
    moved: slice | None = None  # those whose bits reach the results without being computed with
    is_copy: bool = False  # whether they reach them whole
    has_mask: bool = False  # whether the last argument names the lanes that must meet here

    # Its meaning
    expand: Callable[[Any], list[Any]] = lambda i: [i]  # the instructions that it is loaded as
    build: Callable[[Any], Any] | None = None  # its step. It raises KeyError for an unknown form.
    meaning: Callable[..., Any] | None = None  # of arithmetic: a function of its `Modifiers`
    # What it would make of its arguments if no number overflowed, and how C writes that
    exact: tuple[Callable[..., Any], str] | None = None
    is_linear: bool = False  # whether even steps in an argument make even steps in its result

    # Its effects, in more detail
    by_unit: bool = False  # whether its accesses are another unit's, and no request of a warp
    is_async: bool = False  # whether a barrier may pass while it is under way, and not order it
    is_barrier: bool = False  # whether it is one of a block's numbered barriers
    polls: bool = False  # whether it only tests if a barrier has opened
    needs_cluster: bool = False
    by_warpgroup: bool = False  # whether four warps run it as one
    on_shadows: bool = False  # whether it is a check's, and works on what is undefined
    # Of a check: whether these constant arguments leave it nothing to do, and give only zeros
    is_idle: Callable[[list[int]], bool] = lambda args: False

    # Its cost
    cost: Cost | Callable[[Any], Cost] | None = None  # in machine instructions
    flops: int | Callable[[Any], int] = 0  # for each float of its result; or a thread's in all
    weight: int = 0  # for each result, the ordinary instructions that take as long to simulate

    @functools.cached_property
    def access(self) -> str:
        """The kind of access, such as "read", if each thread makes a plain one."""
        return self.role.value if self.role in (Role.LOAD, Role.STORE, Role.ATOMIC) else ""


OPCODES: dict[str, Opcode] = {}
UNKNOWN = Opcode(Effect.OTHER)


def define(names: str, effect: Effect, role: Role = Role.NONE, **row: Any) -> None:
    """Give each of these opcodes a row. The keywords are the fields of `Opcode`."""
    row.setdefault("has_results", effect in (Effect.COMPUTE, Effect.EXCHANGE, Effect.LOAD))
    OPCODES.update(dict.fromkeys(names.split(), Opcode(effect, role, **row)))


def implements(
    names: str, effect: Effect, role: Role = Role.NONE, **row: Any
) -> Callable[[Builder], Builder]:
    """The same, with the function below as the one that makes their steps."""

    def register(build: Builder) -> Builder:
        define(names, effect, role, build=build, **row)
        return build

    return register


define("label", Effect.OTHER, Role.LABEL)
define("call", Effect.OTHER, Role.CALL)
define("bra", Effect.CONTROL, Role.JUMP)
define("ret", Effect.CONTROL, Role.RETURN)
define("exit", Effect.CONTROL, Role.EXIT)
define("trap", Effect.CONTROL, Role.TRAP)
define("bar barrier", Effect.CONTROL, Role.BARRIER, is_barrier=True)
define("meet", Effect.CONTROL, Role.RENDEZVOUS, data=slice(1, None), cost={})


def split(name: str) -> tuple[str, tuple[str, ...]]:
    """`wmma.load.a.sync` as its opcode and its modifiers. `shared::cta` is just `shared`."""
    parts = [part.split("::")[0] for part in name.split(".")]
    length = next((n for n in (4, 3, 2) if ".".join(parts[:n]) in OPCODES), 1)
    return ".".join(parts[:length]), tuple(parts[length:])
