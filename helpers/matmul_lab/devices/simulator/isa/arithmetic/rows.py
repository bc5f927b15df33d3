"""Make rows of the instruction table, and steps, of the functions that do arithmetic."""

import functools
from collections.abc import Callable
from typing import Any

from ....ptx.instruction import Instruction
from ....ptx.opcodes import ALL, OPCODES, Cost, Effect, Pipe, Role, define
from ....ptx.values import reader
from ...engine.batch import Batch, Step
from .modifiers import Builder, Function, Meaning, Modifiers

HALVES = {"f16", "f16x2", "bf16", "bf16x2"}
SUMS: dict[str, Cost] = {"i32": {Pipe.SUM: 1}, "i64": {Pipe.SUM: 1, Pipe.INTEGER: 1}}
KEEPS_VALUE: dict[str, Any] = {"exact": (lambda a, *others: a, "{}"), "is_linear": True}


def priced(**exceptions: Cost) -> Callable[[Instruction], Cost]:
    """A cost that depends on the type: `pred`, `i32`, `i64`, `f16`, `f32` or `f64`."""
    costs: dict[str, Cost] = {
        "pred": {},  # joined to the comparison, or to the branch
        "i64": {Pipe.INTEGER: 2},
        "f64": {Pipe.FLOAT64: 1},
        **exceptions,
    }

    def cost(instruction: Instruction) -> Cost:
        kind = instruction.mods[-1]
        if "f" in kind:
            kind = "f16" if kind in HALVES else kind
        elif kind != "pred":
            kind = "i64" if kind.endswith("64") else "i32"
        return costs.get(kind, {Pipe.INTEGER: 1})

    return cost


def computes(names: str, builder: Builder, role: Role = Role.NONE, /, **row: Any) -> None:
    """Give these opcodes a row, with a builder of what they compute."""
    row.setdefault("cost", priced())
    define(names, Effect.COMPUTE, role, data=ALL, meaning=builder, build=_step, **row)


@functools.cache
def _meaning(op: str, mods: tuple[str, ...], arguments: int = 0, results: int = 1) -> Meaning:
    if not (builder := OPCODES[op].meaning) or results > OPCODES[op].most_results:
        raise KeyError(op)
    built: Meaning = builder(modifiers := Modifiers(op, mods, arguments, results))
    modifiers.finish()
    return built


def meaning(instruction: Instruction) -> Meaning:
    """What an instruction computes. Raises KeyError unless all its modifiers are understood."""
    counts = len(instruction.args), len(instruction.results)
    return _meaning(instruction.op, instruction.mods, *counts)


def function(op: str, *mods: str) -> Function:
    """What an instruction of this name computes, for those that do arithmetic on the way."""
    return _meaning(op, mods)[0]


def _step(instruction: Instruction) -> Step:
    function, types = meaning(instruction)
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
