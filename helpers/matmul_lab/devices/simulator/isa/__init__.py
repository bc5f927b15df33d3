"""What each instruction does. Importing a module makes its instructions known, as `loader` does.

Most are functions from their arguments to their results, and `runs` gives each its row of the
table. One that has more to prepare makes its own step, under `implements`.
"""

from collections.abc import Callable
from typing import Any

from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Role, define
from ...ptx.values import Function, Type, reader
from ..engine.batch import Batch, Step

# The types of the first few arguments; or the type of them all, which may depend on the instruction
Types = list[Type] | Type | Callable[[Instruction], Type]


def runs(
    names: str, effect: Effect, role: Role = Role.NONE, *, takes: Types, **row: Any
) -> Callable[[Function], Function]:
    """The function below is called with the batch, the instruction and its arguments' values.

    It returns a list with a value for each result, or one value for them all.
    """

    def register(function: Function) -> Function:
        def build(instruction: Instruction) -> Step:
            given = takes(instruction) if callable(takes) else takes
            types = given if isinstance(given, list) else [given] * len(instruction.args)
            readers = [reader(instruction.args[i], dtype) for i, dtype in enumerate(types)]
            results = list(enumerate(instruction.writes))

            def step(batch: Batch) -> None:
                made = function(batch, instruction, *[read(batch.registers) for read in readers])
                for place, name in results:
                    batch.write(name, made[place] if type(made) is list else made)

            return step

        define(names, effect, role, build=build, **row)
        return function

    return register
