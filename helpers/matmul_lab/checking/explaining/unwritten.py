"""Why an element was never written: what the thread that should have written it did instead."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...devices.ptx.flow import BasicBlock
from ...devices.ptx.instruction import closure, names
from ...devices.ptx.opcodes import Effect
from ...devices.simulator import (
    SIMULATOR,
    Access,
    Batch,
    Executable,
    Follower,
    Namer,
    Thread,
    at,
    checking_build,
    listed,
)
from ...runtime.device import Outcome
from ...runtime.launch import Launch
from ...runtime.memory import Allocation, Array, Buffer
from ..trials import UNWRITTEN, Output, Trial
from .replays import rerun
from .wording import quoted

_MOST_LINES = 3  # of an index's computation


class _Writer(Follower):
    """Follows a thread up to its first store to the output."""

    def __init__(self, thread: Thread, output: Allocation) -> None:
        super().__init__(thread, lambda batch: self.store is not None)
        self.store: Access | None = None
        self._output = output

    def access(self, batch: Batch, access: Access) -> None:
        is_own = access.mask is None or at(access.mask, self.place)
        if access.kind != "read" and access.region.allocation is self._output and is_own:
            self.store = access


def _thread_for(cells: Array, launch: Namer) -> Thread | None:
    """The thread that would usually write the first unwritten element, if one clearly would."""
    cell = np.argwhere(cells == UNWRITTEN)[0].tolist()
    if not any(cell):
        return 0, 0
    if cells.ndim > 3:
        return None
    place, sizes = ([*axes[::-1], fill, fill][:3] for axes, fill in ((cell, 0), (cells.shape, 1)))
    if [math.ceil(n / side) for n, side in zip(sizes, launch.block, strict=True)] != [*launch.grid]:
        return None
    block, thread = np.divmod(place, launch.block)
    return (
        int(np.ravel_multi_index(block[::-1], launch.grid[::-1])),
        int(np.ravel_multi_index(thread[::-1], launch.block[::-1])),
    )


def _storing_blocks(build: Executable, launch: Launch, output: Allocation) -> set[BasicBlock]:
    """Those with a store whose address is computed from the output's pointer."""
    pairs = zip(build.parameters, launch.values(), strict=True)
    pointers = [name for name, arg in pairs if isinstance(arg, Buffer) and arg.allocation is output]
    code = [instruction for instruction in build.instructions if instruction.is_pure]
    derived = closure(((a, b) for i in code for a in i.reads for b in i.writes), pointers)
    return {
        block
        for block in build.blocks
        for instruction in block.body
        if instruction.opcode.effect in (Effect.STORE, Effect.UPDATE)
        and derived.intersection(names(address.base for address in instruction.addresses))
    }


def _deed(launch: Launch, output: Allocation, cells: Array) -> str:
    namer, build = Namer.of(launch), checking_build(launch.program)
    if not (thread := _thread_for(cells, namer)):
        return ""
    writer, blocks = _Writer(thread, output), np.array(thread[:1])
    writer.follow(lambda _: SIMULATOR.replay(launch, writer.instrumented(build), writer, blocks))
    who = namer.who(thread).capitalize()
    if (store := writer.store) and writer.operands:
        element = namer.element(store.region, at(store.offset, writer.place))
        lines = sorted({*sorted(writer.operands[0].lines)[:_MOST_LINES], writer.line})
        return quoted(
            f"{who} writes {element} first. Check how that index is computed:", namer, lines
        )
    if not (
        guard := writer.is_complete and writer.turned_away(_storing_blocks(build, launch, output))
    ):
        return ""
    opening = f"{who} writes nothing, because of the guard on line {guard.line}"
    if pairs := [" with ".join(f"{n:,}" for n in each.values) for each in guard.comparisons]:
        opening += f", where it compares {listed([*dict.fromkeys(pairs)])}"
    index = sorted({line for each in guard.comparisons for line in each.origin.lines})
    lines = sorted({*index[:_MOST_LINES], guard.line})
    return quoted(f"{opening}. Check the guard, and the index that it tests:", namer, lines)


def tell(trial: Trial, launcher: Callable[..., Any], output: Output) -> list[str]:
    """A paragraph on the last launch that is passed the output, if anything can be said."""
    deeds = []

    def run(launch: Launch, out: Buffer) -> Outcome:
        if any(pointer.buffer.allocation is out.allocation for pointer in launch.pointers()):
            deeds.append(_deed(launch, out.allocation, output.cells))
        return SIMULATOR.run(launch)

    rerun(trial, launcher, output.place, run)
    return [deed for deed in deeds[-1:] if deed]
