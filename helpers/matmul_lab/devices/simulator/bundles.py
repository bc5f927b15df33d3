"""Compute many independent multiply-adds at once.

For a few hundred threads, NumPy takes longer to start on an operation than to finish it. A kernel
that keeps a tile of sums in registers has dozens in a row, and they can share one start.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from ...runtime.launch import Array
from . import rounding
from .machine import Batch, Step
from .ptx import Instruction
from .values import TYPES, Registers, reader

_FLOAT = TYPES["f32"]
_FEWEST = 4  # instructions worth bundling
_MOST_THREADS = 1024  # for more, copying the operands costs more than it saves


def _paired(body: list[Instruction], needed: Collection[str]) -> list[Instruction]:
    """A checking build has no `fma`. Join each product to the sum that alone uses it."""
    uses = Counter([*needed, *(name for each in body for name in each.reads)])
    paired: list[Instruction] = []
    for each in body:
        last = paired[-1] if paired else each
        is_pair = (last.name, each.name) == ("mul.f32", "add.f32")
        if is_pair and each.args[1] == last.results[0] and uses[each.args[1]] == 1:
            paired[-1] = replace(
                each, op="bundle", mods=("apart",), args=(*last.args, each.args[0])
            )
        else:
            paired.append(each)
    return paired


def _bundled(run: list[Instruction]) -> list[Instruction]:
    if len(run) < _FEWEST:
        return run
    results = tuple(each.results[0] for each in run)
    args = tuple(each.args[i] for i in range(3) for each in run)
    return [Instruction("bundle", run[0].mods, results, args, line=run[0].line)]


def bundle(body: list[Instruction], needed: Collection[str]) -> Iterator[Instruction]:
    """A basic block's instructions, each multiply-add put off until another depends on it."""
    run: list[Instruction] = []
    read: set[str] = set()
    written: set[str] = set()
    for each in _paired(body, needed):
        joins = each.name in ("fma.rn.f32", "bundle.apart")
        is_free = written.isdisjoint((*each.reads, *each.results)) and read.isdisjoint(each.results)
        if not is_free or (joins and run and each.op != run[0].op):
            yield from _bundled(run)
            run, read, written = [], set(), set()
        if joins:
            run.append(each)
            read.update(each.reads)
            written.update(each.results)
        else:
            yield each
    yield from _bundled(run)


def _stacker(names: tuple[str, ...]) -> Callable[[Registers], Array]:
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


def multiply_add(each: Instruction) -> Step:
    """A bundle's arguments are all the first factors, all the second, and all the addends."""
    function = _multiply_then_add if "apart" in each.mods else rounding.fma
    count = len(each.results)
    operands = each.args[:count], each.args[count:-count], each.args[-count:]
    stackers = [_stacker(names) for names in operands]
    readers = [[reader(name, _FLOAT) for name in three] for three in zip(*operands, strict=True)]

    def step(batch: Batch) -> None:
        registers = batch.registers
        if count == 1 or batch.shape[0] * batch.shape[1] > _MOST_THREADS:
            results = [function(a(registers), b(registers), c(registers)) for a, b, c in readers]
        else:
            results = list(function(*[stack(registers) for stack in stackers]))
        batch.write_all(each.results, results)

    return step
