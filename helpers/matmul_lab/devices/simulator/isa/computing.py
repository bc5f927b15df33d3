"""Make steps of the instructions that compute from registers alone."""

from ...ptx.instruction import Instruction
from ...ptx.values import TYPES, reader
from ..engine.batch import Batch, Step, implements
from ..engine.events import Rule
from . import arithmetic


@implements(*arithmetic.OPERATIONS)
def compute(instruction: Instruction) -> Step:
    function, types = arithmetic.meaning(instruction)
    readers = [reader(arg, dtype) for arg, dtype in zip(instruction.args, types, strict=True)]
    results = instruction.writes

    def one_result(batch: Batch) -> None:
        batch.write(results[0], function(*[read(batch.registers) for read in readers]))

    def from_two(batch: Batch) -> None:  # the commonest case, spelt out for speed
        registers = batch.registers
        batch.write(results[0], function(readers[0](registers), readers[1](registers)))

    def several_results(batch: Batch) -> None:
        batch.write_all(results, function(*[read(batch.registers) for read in readers]))

    if len(results) > 1:
        return several_results
    return from_two if len(readers) == 2 else one_result


@implements("divisor")
def require_divisor(instruction: Instruction) -> Step:
    """It comes before each division of integers, which would give some number and no word."""
    read = reader(instruction.args[0], TYPES[instruction.mods[-1]])
    facts = {"caller": instruction.caller}

    def step(batch: Batch) -> None:
        batch.require(Rule.DIVISOR, instruction.line, read(batch.registers) == 0, lambda _: facts)

    return step
