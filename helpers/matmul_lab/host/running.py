"""Run a program's launch on its device, and keep the books."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..devices.simulator import SIMULATOR, Simulation
from ..display.numerals import counted
from ..errors import KernelFault, TooLarge, Unsupported
from ..launch import devices
from ..runtime.launch import Launch
from . import diagnoses, preflight
from .context import Context
from .heap import Block, Space
from .jobs import Effects, Job, Use
from .modules import Variable
from .timeline import Access, Engine, Stream

_LEAST_SIZE = 64  # of an argument that could be the problem's size
_MARGIN = 4  # a size that is suggested is this far inside the limit, so that it is also quick


def _smaller_size(launch: Launch, error: TooLarge) -> str:
    """Guess the problem's size from the arguments, and how the work grows with it."""
    threads, sizes = launch.blocks * launch.threads, diagnoses.whole_numbers(launch)
    said = f"It is {error.excess:,.1f} times the limit."
    if not (sizes := {name: n for name, n in sizes.items() if _LEAST_SIZE <= n <= 2 * threads}):
        blocks = max(int(launch.blocks / error.excess), 1)
        return f"{said} {counted(blocks, 'such block')} would fit."
    name, size = max(sizes.items(), key=lambda item: item[1])
    power = max(round(math.log(threads, size)), 1) + (error.steps > size)
    fitting = 1 << int(math.log2(max(size / (_MARGIN * error.excess) ** (1 / power), 1)))
    return f"{said} A size of {fitting:,} would fit, in place of {name} = {size:,}."


def simulate(c: Context, job: Job) -> Effects:
    """Run it in the simulator, or wherever launches are diverted to, and report its faults."""

    def find(address: int) -> tuple[Block, int] | None:
        blocks = (*job.blocks, c.heap.at(address))  # a launch that was put off may hold a freed one
        found = (b for b in blocks if b and b.held and 0 <= address - b.address < b.size)
        return (block, address - block.address) if (block := next(found, None)) else None

    try:
        outcome = (devices.diversion.get() or SIMULATOR.run)(job.launch)
    except TooLarge as error:
        raise Unsupported(f"{error} {_smaller_size(job.launch, error)}") from None
    effects = Effects.of(outcome, find) if isinstance(outcome, Simulation) else Effects()
    for block in effects.written:
        block.changed()
    diagnoses.explain(c, job, effects)
    return effects


def _on_gpu(c: Context, job: Job) -> tuple[Effects, float]:
    assert c.gpu
    gpu, effects = c.gpu, preflight.try_out(c, c.gpu, job)
    if effects:
        diagnoses.explain(c, job, effects)
    else:
        diagnoses.explain_arguments(c, job)
    if c.coming_error or (effects and diagnoses.strays(effects)):
        return Effects(), 0.0  # it could overwrite any of the notebook's arrays
    try:
        outcome, seconds = c.stopwatch.launch(job.launch, lambda: gpu.run(job.launch), tuple)
    except KernelFault:
        diagnoses.explain_gpu_fault(c, job)
        return Effects(), 0.0
    # A launch that is not tried again is taken to write what the last one like it did.
    way = job.launch.program, job.launch.form(floats=False)
    if effects:
        c.results[way] = [pointer.block in effects.written for pointer in job.pointers]
    given = (
        p.block
        for p, is_result in zip(job.pointers, c.results.get(way, ()), strict=False)
        if is_result
    )
    effects = effects or Effects(presumed=frozenset(filter(None, given)))
    return replace(effects, printed=outcome.printed), seconds


def _in_simulator(c: Context, job: Job) -> tuple[Effects, float]:
    def execute() -> Effects:  # a trace is to see every launch
        return simulate(c, job) if devices.diversion.get() else c.repeats.run(job)

    if not c.timeline.is_timed:
        return execute(), 0.0
    return c.stopwatch.launch(job.launch, execute, lambda: tuple(b.digest() for b in job.blocks))


def _changes(block: Block) -> tuple[Use, ...]:
    """What a GPU has written to mapped memory, as far as that shows."""
    assert block.mirror is not None
    differs = block.buffer.read() != block.mirror[: block.size]
    first, last = int(differs.argmax()), block.size - 1 - int(differs[::-1].argmax())
    return (Use("write", block, first, last),) if differs[first] else ()


def _note_result(job: Job, block: Block) -> None:
    block.written_by, block.written_with = job.place, diagnoses.extents(job.launch)
    sizes = (p.parameter.dtype for p in job.pointers if p.block is block)
    if (dtype := next(sizes, None)) is not None and dtype.itemsize > 1:
        count = block.size // dtype.itemsize
        block.elements = count if diagnoses.as_arguments(job.launch, count) else 0


def run(c: Context, job: Job, stream: Stream, managed: Sequence[Variable]) -> None:
    mapped = [
        b for b in c.heap if b.space is Space.MANAGED or (b.mirror is not None and b in job.blocks)
    ]
    for block in mapped:
        block.bring_to_device()
    for variable in managed:
        c.modules.block(variable).write(0, c.channel.read(variable.address, variable.size))
    effects, seconds = _on_gpu(c, job) if c.gpu else _in_simulator(c, job)
    if c.gpu:
        changes = (use for block in mapped for use in _changes(block))
        effects = replace(effects, uses=(*effects.uses, *changes))
    for block in {*job.blocks, *(use.block for use in effects.uses)}:
        block.overwritten_at, block.is_unread = None, block in effects.written
    for block in effects.written:
        block.bring_to_host()
        _note_result(job, block)
    diagnoses.explain_row_major(c, effects.written)
    c.clocks.launched(job.place)
    for variable in managed:
        c.repeats.catch_up()
        c.channel.write(variable.address, np.asarray(c.modules.block(variable).buffer.read()))
    number = c.timeline.issue(stream, Engine.KERNELS, seconds, job.launch.program.name)
    for kind, block, first, last in effects.uses:
        c.add_access(Access(block, first, last, kind != "read", False, job.place, stream, number))
    c.unprinted += [(job.place, effects.printed)] if effects.printed else []
    c.report.caveats |= dict.fromkeys(effects.caveats)
