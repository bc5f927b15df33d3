"""The instructions that have to do with time alone. The simulator measures none."""

from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Pipe, Role
from ...ptx.values import TYPES, U64, as_type, uniform
from ..engine.batch import Batch
from . import runs


@runs("clock", Effect.EXCHANGE, Role.CLOCK, takes=[], cost={Pipe.INTEGER: 1})
def read(batch: Batch, instruction: Instruction) -> Array:
    """`clock`, `clock64` and `%globaltimer` count the simulator's steps."""
    batch.run.cycles += 1
    return as_type(uniform(batch.run.cycles, U64), TYPES[instruction.mods[-1]])


@runs("prefetch griddepcontrol", Effect.OTHER, takes=[])
@runs("nanosleep", Effect.OTHER, Role.SLEEP, takes=[])
@runs("cp.async.bulk.prefetch", Effect.ORDER, takes=[])
def hint(batch: Batch, instruction: Instruction) -> None:
    """These change only timing. A launch starts here when the one before it has ended."""
