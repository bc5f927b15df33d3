"""Compute many independent multiply-adds at once.

For a few hundred threads, NumPy takes longer to start on an operation than to finish it. A kernel
that keeps a tile of sums in registers has dozens in a row, and they can share one start.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Instruction, Operand
from ...ptx.opcodes import ALL, Effect, implements
from ...ptx.values import TYPES, Registers, reader
from ..engine.batch import Batch, Step
from . import arithmetic

_FLOAT = TYPES["f32"]
_FMA = arithmetic.function("fma", "rn", "f32")
_FEWEST = 4  # instructions worth bundling
_MOST_THREADS = 1024  # for more, copying the operands costs more than it saves


def _paired(body: list[Instruction], needed: Collection[str]) -> list[Instruction]:
    """A checking build has no `fma`. Join each product to the sum that alone uses it."""
    uses = Counter([*needed, *(name for instruction in body for name in instruction.reads)])
    paired: list[Instruction] = []
    for instruction in body:
        last = paired[-1] if paired else instruction
        is_pair = (last.name, instruction.name) == ("mul.f32", "add.f32")
        if is_pair and instruction.args[1] == last.results[0] and uses[last.writes[0]] == 1:
            paired[-1] = replace(
                instruction, op="bundle", mods=("apart",), args=(*last.args, instruction.args[0])
            )
        else:
            paired.append(instruction)
    return paired


def _bundled(run: list[Instruction]) -> list[Instruction]:
    if len(run) < _FEWEST:
        return run
    results = tuple(instruction.results[0] for instruction in run)
    args = tuple(instruction.args[i] for i in range(3) for instruction in run)
    return [Instruction("bundle", run[0].mods, results, args, line=run[0].line)]


def bundle(body: list[Instruction], needed: Collection[str]) -> Iterator[Instruction]:
    """A basic block's instructions, each multiply-add put off until another depends on it."""
    run: list[Instruction] = []
    read: set[str] = set()
    written: set[str] = set()
    for instruction in _paired(body, needed):
        joins = instruction.name in ("fma.rn.f32", "bundle.apart")
        is_free = written.isdisjoint((*instruction.reads, *instruction.writes)) and read.isdisjoint(
            instruction.writes
        )
        if not is_free or (joins and run and instruction.op != run[0].op):
            yield from _bundled(run)
            run, read, written = [], set(), set()
        if joins:
            run.append(instruction)
            read.update(instruction.reads)
            written.update(instruction.writes)
        else:
            yield instruction
    yield from _bundled(run)


def _stacker(names: tuple[Operand, ...]) -> Callable[[Registers], Array]:
    """A function that stacks these operands. In a tile, the same few come again and again."""
    distinct = list(dict.fromkeys(names))
    readers = [reader(name, _FLOAT) for name in distinct]
    places = np.array([distinct.index(name) for name in names])

    def stack(registers: Registers) -> Array:
        values = [read(registers) for read in readers]
        alike = len({value.shape for value in values}) == 1
        stacked = np.array(values if alike else np.broadcast_arrays(*values))
        return stacked if len(distinct) == len(names) else stacked[places]

    return stack


def _multiply_then_add(a: Array, b: Array, c: Array) -> Array:
    return np.asarray(c + a * b)


@implements("bundle", Effect.COMPUTE, data=ALL, flops=2)
def multiply_add(instruction: Instruction) -> Step:
    """A bundle's arguments are all the first factors, all the second, and all the addends."""
    function = _multiply_then_add if "apart" in instruction.mods else _FMA
    count = len(instruction.results)
    operands = instruction.args[:count], instruction.args[count:-count], instruction.args[-count:]
    stackers = [_stacker(names) for names in operands]
    readers = [[reader(name, _FLOAT) for name in three] for three in zip(*operands, strict=True)]

    def step(batch: Batch) -> None:
        registers = batch.registers
        if count == 1 or batch.shape[0] * batch.shape[1] > _MOST_THREADS:
            results = [function(a(registers), b(registers), c(registers)) for a, b, c in readers]
        else:
            results = list(function(*[stack(registers) for stack in stackers]))
        batch.write_all(instruction.writes, results)

    return step
