"""The preflight of a whole program's launch, and what it tells of the memory that is written."""

from dataclasses import replace

import numpy as np

from ..devices.gpu import Gpu
from ..devices.simulator import SIMULATOR, Finding, Rule
from ..errors import MayNotEnd, Unsupported
from ..launch import preflight
from ..runtime.tilings import MAP_BYTES
from .context import Context
from .diagnoses import strays
from .heap import Block, Heap
from .jobs import Effects, Job


def _twins(job: Job) -> preflight.Twins:
    module, twins = job.launch.program.module, preflight.Twins(are_exact=True)
    for block in job.variables:
        twin = twins[block.buffer.allocation] = SIMULATOR.variable(
            module, module.variables[block.name]
        )
        twin.write(block.buffer.read(), block.unwritten(0, block.size))
    return twins


def _translate_maps(c: Context, job: Job, twins: preflight.Twins) -> None:
    """Give the simulator its own form of the tensor maps that lie in a launch's memory."""
    if needs := next(filter(None, (t.unsimulated for t in c.tensor_maps.values())), ""):
        raise Unsupported(f"A tensor map has {needs}.")
    held = [(block, *found) for block in job.blocks for found in c.tensor_maps.held_by(block)]
    if held and sum(block.size for block in job.blocks) > preflight.MOST_BYTES:
        raise Unsupported("Its arrays are too large to copy.")
    for block, offset, tiling in held:
        if (matrix := c.heap.at(tiling.address)) and matrix.held:
            start = twins[matrix.buffer.allocation].address
            tiling = tiling._replace(address=start + tiling.address - matrix.address)
        twin = twins[block.buffer.allocation].rows(offset, offset + MAP_BYTES)
        twin.write(np.frombuffer(tiling.packed(), np.uint8))


def _may_write(job: Job, heap: Heap) -> list[Block]:
    """The blocks that a launch could write, going by the types of its parameters."""
    variables = job.launch.program.module.variables.values()
    types = [*(pointer.parameter.dtype for pointer in job.pointers), *(v.dtype for v in variables)]
    if any(dtype is None for dtype in types):  # structs or pointers, which may lead anywhere
        return list(heap)
    given = [p.block for p in job.pointers if p.block and not p.parameter.is_const]
    global_ = {variable.name for variable in variables if variable.space != "const"}
    return given + [block for block in job.variables if block.name in global_]


def _may_be_untranslated(finding: Finding) -> bool:
    is_global = finding.region is not None and finding.region.space == "global"
    return finding.rule is Rule.TENSOR_MAP and is_global and not finding.facts["has"]


def try_out(c: Context, gpu: Gpu, job: Job) -> Effects | None:
    """What a launch will do, or part of it; None if it was not tried.

    A GPU does not tell of its stores. Unless the whole launch was simulated, all that it could
    write counts as written.
    """
    launch, effects = job.launch, None
    if c.preflights.is_due(launch):
        twins = _twins(job)
        try:
            _translate_maps(c, job, twins)
            simulation = preflight.simulate(gpu, job.for_simulator().launch, twins)
            if c.tensor_maps and any(map(_may_be_untranslated, simulation.findings)):
                raise Unsupported("It reads a tensor map from an array that was not searched.")
        except MayNotEnd as error:
            raise MayNotEnd(f"{error} {preflight.TO_RUN_ANYWAY}") from None
        except Unsupported:
            c.preflights.note(launch)
        else:
            pairs = [(b, twins[b.buffer.allocation]) for b in job.blocks]

            def find(address: int) -> tuple[Block, int] | None:
                found = ((block, address - twin.address) for block, twin in pairs)
                return next(((b, offset) for b, offset in found if 0 <= offset < b.size), None)

            effects = replace(Effects.of(simulation, find), printed="", caveats=())
            if not strays(effects):  # or else it is to be kept off the GPU each time
                c.preflights.note(launch)
            if preflight.is_whole(launch) and simulation.is_finished:
                for block, twin in pairs:
                    block.buffer.allocation.unwritten = twin.allocation.unwritten
                return effects
    for block in (*_may_write(job, c.heap), *(effects.written if effects else ())):
        block.buffer.allocation.unwritten = False
    return effects
