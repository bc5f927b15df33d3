"""Try a launch in the simulator before a GPU gets it, so that its faults are explained there too.

A GPU seldom notices a fault, and one that it does notice ends the notebook's use of it.
"""

from collections import Counter
from dataclasses import replace

from ..compiler.program import Program
from ..devices.simulator.device import SIMULATOR
from ..devices.simulator.events import Rule
from ..devices.simulator.run import Part, telling_blocks
from ..errors import Unsupported
from ..runtime.launch import Pointer
from ..runtime.memory import Buffer
from .heap import Block, Heap
from .jobs import Effects, Job

_MOST_BYTES = 64 << 20  # of a launch's arrays
_MOST_THREADS = 1 << 16  # of a launch that is tried whole; of a larger one, a few blocks are
_MOST_TRIES = 3  # of one kernel


class Rehearsals:
    def __init__(self, heap: Heap) -> None:
        self._heap, self._tries = heap, Counter[Program]()
        self._seen: set[object] = set()

    def _twins(self, job: Job) -> dict[Block, Buffer]:
        module, twins = job.launch.program.module, {}
        for block in job.blocks:
            if block in job.variables:
                twin = SIMULATOR.variable(module, module.variables[block.name])
                twin.write(block.buffer.read())
            else:
                twin = SIMULATOR.memory.upload(block.buffer.read())
            bits = block.unwritten(0, block.size)
            twin.allocation.unwritten = False if bits is None else bits
            twins[block] = twin
        return twins

    def _simulate(self, job: Job, is_whole: bool) -> tuple[Effects, dict[Block, Buffer]]:
        twins = self._twins(job)

        def twin_of(pointer: Pointer) -> Buffer:
            real = pointer.buffer
            twin = next(t for b, t in twins.items() if b.buffer.allocation is real.allocation)
            part = twin.rows(real.offset, real.offset + real.nbytes)
            return replace(
                part, shape=real.shape, dtype=real.dtype, array=part.array.view(real.dtype)
            )

        def find(address: int) -> tuple[Block, int] | None:
            found = ((block, address - twin.address) for block, twin in twins.items())
            return next(((b, offset) for b, offset in found if 0 <= offset < b.size), None)

        simulation = SIMULATOR.run(
            job.launch.with_buffers(twin_of),
            part=None if is_whole else Part(telling_blocks(job.launch), 10**6),
        )
        return replace(Effects.of(simulation, find), printed="", caveats=()), twins

    def _has_followed_a_pointer(self, effects: Effects) -> bool:
        """One that was stored in memory is the GPU's, and leads nowhere in the simulator."""
        wild = (f for _, f, _ in effects.findings if f.rule is Rule.KNOWN_ADDRESS)
        return any((block := self._heap.at(f.facts["address"])) and block.held for f in wild)

    def _try(self, job: Job, is_whole: bool) -> tuple[Effects, dict[Block, Buffer]] | None:
        program = job.launch.program
        is_new = job.form not in self._seen and self._tries[program] < _MOST_TRIES
        if not is_new or sum(block.size for block in job.blocks) > _MOST_BYTES:
            return None
        self._seen.add(job.form)
        self._tries[program] += 1
        try:
            effects, twins = self._simulate(job, is_whole)
        except Unsupported:
            self._tries[program] = _MOST_TRIES
            return None
        return None if self._has_followed_a_pointer(effects) else (effects, twins)

    def rehearse(self, job: Job) -> Effects | None:
        """What the launch will do, or part of it; None if it was not tried."""
        is_whole = job.launch.blocks * job.launch.threads <= _MOST_THREADS
        tried = self._try(job, is_whole)
        if tried and is_whole:
            for block, twin in tried[1].items():
                block.buffer.allocation.unwritten = twin.allocation.unwritten
        else:  # a GPU does not tell of its stores, so it may have written anything
            for block in self._heap:
                block.buffer.allocation.unwritten = False
        return tried[0] if tried else None
