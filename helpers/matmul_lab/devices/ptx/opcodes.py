"""The instruction table: each opcode's operands, effects and cost.

Every pass over a kernel asks this table what an instruction is, and an opcode with no row is
refused. So to add one, give it a row, and mark the function that runs it with `batch.implements`.
"""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Opcode:
    effect: Effect
    has_results: bool = True  # whether PTX writes them as the first operand
    # The arguments that are only numbers to work on. The rest, and every address and guard, steer.
    data: slice | None = None
    moved: slice | None = None  # those whose bits reach the results without being computed with
    is_copy: bool = False  # whether they reach them whole
    has_mask: bool = False  # whether the last argument names the lanes that must meet here
    by_unit: bool = False  # whether its accesses are another unit's, and no request of a warp
    is_async: bool = False  # whether it is Hopper's, and runs on while its thread does
    polls: bool = False  # whether it only tests if a barrier has opened
    is_timed: bool = True  # whether a prediction knows what it costs
    weight: int = 0  # for each result, the ordinary instructions that take as long to simulate
    cost: Cost | None = None  # in machine instructions, unless that depends on its operands
    flops: int = 0  # for each floating-point number of the result


def _rows(names: str, opcode: Opcode) -> dict[str, Opcode]:
    return dict.fromkeys(names.split(), opcode)


_COMPUTE = Opcode(Effect.COMPUTE, data=ALL)
_EXCHANGE = Opcode(Effect.EXCHANGE, cost={Pipe.INTEGER: 1})
_SHUFFLE = replace(_EXCHANGE, cost={Pipe.SHUFFLE: 1})
_SYNC = Opcode(Effect.ORDER, has_results=False, is_timed=False)
_MBARRIER = Opcode(Effect.UPDATE, has_results=False, by_unit=True, is_timed=False)
_BULK = replace(_MBARRIER, is_async=True)

OPCODES: dict[str, Opcode] = {
    **_rows("add sub mul div", replace(_COMPUTE, flops=1)),
    **_rows("fma mad", replace(_COMPUTE, flops=2)),
    **_rows("rem abs neg min max copysign sad addc subc madc", _COMPUTE),
    **_rows("mul24 mad24 dp2a dp4a", replace(_COMPUTE, cost={Pipe.MULTIPLY: 1})),
    **_rows("popc clz brev bfind", replace(_COMPUTE, cost={Pipe.SPECIAL: 1})),
    **_rows("sqrt rcp rsqrt ex2 lg2 sin cos tanh", _COMPUTE),
    **_rows("xor not cnot lop3 shf fns szext bmsk", _COMPUTE),
    **_rows("vadd vsub vmin vmax vabsdiff vavrg vset vshl vshr", _COMPUTE),
    **_rows("vadd2 vsub2 vmin2 vmax2 vabsdiff2 vavrg2 vset2", _COMPUTE),
    **_rows("vadd4 vsub4 vmin4 vmax4 vabsdiff4 vavrg4 vset4", _COMPUTE),
    **_rows("setp set slct testp isspacep", _COMPUTE),
    "cvta": replace(_COMPUTE, cost={}),
    **_rows("and shl shr bfe cvt", replace(_COMPUTE, moved=slice(1))),
    **_rows("or bfi prmt", replace(_COMPUTE, moved=slice(2))),
    "mov": replace(_COMPUTE, moved=ALL, is_copy=True, cost={}),
    "selp": replace(_COMPUTE, moved=slice(2), is_copy=True),
    # Memory
    **_rows("ld ldu wmma.load ldmatrix", Opcode(Effect.LOAD)),
    "st": Opcode(Effect.STORE, has_results=False, data=ALL),
    "wmma.store": Opcode(Effect.STORE, has_results=False, data=slice(-1)),
    "atom": Opcode(Effect.UPDATE, data=ALL, flops=1),
    "red": Opcode(Effect.UPDATE, has_results=False, data=ALL, flops=1),
    "cp.async": Opcode(Effect.UPDATE, has_results=False),
    **_rows(
        "membar fence cp.async.commit_group cp.async.wait_group cp.async.wait_all",
        Opcode(Effect.ORDER, has_results=False),
    ),
    # Barriers for any set of threads
    **_rows("mbarrier.init mbarrier.expect_tx mbarrier.complete_tx", _MBARRIER),
    **_rows("mbarrier.arrive mbarrier.arrive_drop", replace(_MBARRIER, has_results=True)),
    **_rows(
        "mbarrier.test_wait mbarrier.try_wait", replace(_MBARRIER, has_results=True, polls=True)
    ),
    "cp.async.mbarrier.arrive": _MBARRIER,
    "mbarrier.pending_count": replace(_SYNC, has_results=True),
    **_rows("mbarrier.inval barrier.cluster.arrive named.arrive", _SYNC),
    **_rows("barrier.cluster.wait named.wait setmaxnreg", replace(_SYNC, polls=True)),
    # Hopper
    **_rows("cp.async.bulk cp.reduce.async.bulk st.async", _BULK),
    **_rows("cp.async.bulk.commit_group cp.async.bulk.wait_group cp.async.bulk.prefetch", _SYNC),
    "wgmma.mma_async": replace(
        _BULK, effect=Effect.LOAD, has_results=True, weight=16, cost={Pipe.TENSOR: 1}
    ),
    **_rows("wgmma.fence wgmma.commit_group wgmma.wait_group", _SYNC),
    **_rows("mapa getctarank", replace(_EXCHANGE, is_timed=False)),
    "stmatrix": Opcode(Effect.STORE, has_results=False, data=ALL, is_timed=False),
    "elect": replace(_EXCHANGE, has_mask=True),
    # Threads that work together
    "shfl": replace(_SHUFFLE, data=slice(1), moved=slice(1), is_copy=True, has_mask=True),
    **_rows("vote match redux", replace(_EXCHANGE, data=slice(1), has_mask=True)),
    **_rows("activemask clock", _EXCHANGE),
    "movmatrix": replace(_SHUFFLE, data=ALL),
    "mma": replace(_EXCHANGE, data=ALL, cost={Pipe.TENSOR: 1}),
    "wmma.mma": replace(_EXCHANGE, data=ALL, cost={Pipe.TENSOR: 2}),
    **_rows("bar.red barrier.red", _EXCHANGE),
    "bar.warp.sync": Opcode(Effect.ORDER, has_results=False, has_mask=True, cost={}),
    **_rows("bra ret exit trap bar barrier", Opcode(Effect.CONTROL, has_results=False)),
    **_rows("call prefetch nanosleep griddepcontrol", Opcode(Effect.OTHER, has_results=False)),
    # The simulator's own, which it adds as it loads a kernel
    "meet": Opcode(Effect.CONTROL, data=slice(1, None), cost={}),
    "bundle": replace(_COMPUTE, flops=2),
    **_rows("index printf", Opcode(Effect.OTHER, has_results=False)),
    **_rows("label member divisor", Opcode(Effect.OTHER, has_results=False, cost={})),
    **_rows("sums.start sums.use operands.write operands.use", Opcode(Effect.OTHER, cost={})),
    **_rows("unset.merge unset.use unset.store unset.shfl", Opcode(Effect.OTHER)),
    **_rows("unwritten.ld unwritten.st unwritten.use unwritten.recall", Opcode(Effect.OTHER)),
}
UNKNOWN = Opcode(Effect.OTHER)


def split(name: str) -> tuple[str, tuple[str, ...]]:
    """`wmma.load.a.sync` as its opcode and its modifiers. `shared::cta` is just `shared`."""
    parts = [part.split("::")[0] for part in name.split(".")]
    length = next((n for n in (4, 3, 2) if ".".join(parts[:n]) in OPCODES), 1)
    return ".".join(parts[:length]), tuple(parts[length:])
