"""`clock`, `clock64` and `%globaltimer`. They count the simulator's steps, and measure nothing."""

from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Pipe, Role, implements
from ...ptx.values import TYPES, U64, as_type, uniform
from ..engine.batch import Batch, Step


@implements("clock", Effect.EXCHANGE, Role.CLOCK, cost={Pipe.INTEGER: 1})
def read(instruction: Instruction) -> Step:
    dtype = TYPES[instruction.mods[-1]]

    def step(batch: Batch) -> None:
        batch.run.cycles += 1
        batch.write(instruction.writes[0], as_type(uniform(batch.run.cycles, U64), dtype))

    return step
