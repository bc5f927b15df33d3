"""Trace a kernel into one function, which runs a warp until it ends or reaches a barrier."""

import functools
import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ...ptx import flow
from ...ptx.flow import BasicBlock
from ...ptx.instruction import ZERO, Immediate, Instruction, backward_slice, names
from ...ptx.opcodes import Effect, Opcode, Role
from ...ptx.values import BITS, BOOL, U32, U64
from ..analyses.counts.counting import flops
from ..analyses.faults.unwritten import CARRIES
from ..engine.executable import Executable
from ..engine.loops import Loop
from ..isa import warps
from ..loader import step_of
from . import atomics, copies, matrices
from .divergence import Divergence
from .pruning import Code
from .records import ALL_LANES, CONTEXT, FRAME, RUN, Mode
from .sites import Sites
from .stamps import TICK
from .tracing import Function, Record, Untraceable, Value
from .warp import BLOCK_REGISTERS, Warp, lay_out_frame

ENDED, STOPPED = -1, -2  # what it returns, if not the rank of the basic block after a barrier
_PRODUCT_WORK = 32  # for each result, the ordinary instructions that take as long as a product


def _sync(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    """Only a `__syncwarp` of all the lanes that could yet use memory is seen to order them."""
    if sites.mode.screens:
        is_full = warp.lanes_of(warp.read(instruction.args[0], U32) != warps.FULL_MASK) == 0
        warp.context.add(
            "now", np.where(is_full & (warp.bits == warp.frame["exists"]), TICK, 0).astype(U64)
        )


def _use(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    warp.fail_if(warp.lanes_of(warp.read(instruction.args[0], U64) != 0))


def _print(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    """The interpreter runs the blocks that print."""
    warp.write_all(instruction.writes, [np.zeros((1, 1), U64)] * len(instruction.writes))
    warp.fail_if(not sites.mode.screens)


# The instructions that are not traced through the interpreter's own steps
_TRACERS: dict[Role, Callable[[Sites, Warp, Instruction], None]] = {
    Role.LOAD: Sites.load,
    **dict.fromkeys((Role.STORE, Role.SHADOW_STORE), Sites.store),
    Role.ATOMIC: atomics.atomic,
    Role.FENCE: lambda *_: None,  # so it is not seen to order anything
    Role.SHADOW_LOAD: Sites.carry,
    Role.SHADOW_USE: _use,
    Role.WARP_SYNC: _sync,
    Role.PRINT: _print,
    **copies.TRACERS,
    **matrices.TRACERS,
}


def _is_interpreted(row: Opcode) -> bool:
    """So is any opcode that uses or orders memory and has no tracer."""
    uses_memory = row.effect in (Effect.LOAD, Effect.STORE, Effect.UPDATE, Effect.ORDER)
    is_special = row.role in (Role.CLOCK, Role.TRANSPOSE)
    return is_special or (uses_memory and row.role not in _TRACERS)


def _never_waits(poll: Instruction, loop: Loop) -> bool:
    """Whether it takes a ticket, or tries a compare-and-swap again with what it has just found."""
    if "cas" in poll.mods:
        return poll in backward_slice(loop.code, names(poll.args[:1]))
    is_constant = poll.role is Role.ATOMIC and isinstance(poll.args[0], Immediate)
    return is_constant and "add" in poll.mods and poll.args[0] != ZERO


def is_traceable(executable: Executable) -> bool:
    """Threads that wait for each other need the interpreter's scheduler and its vector clocks."""
    polls = [(poll, loop) for loop in executable.loops if executable.polls for poll in loop.polls]
    is_special = executable.has_clusters or any(map(_is_interpreted, executable.opcodes))
    return not is_special and all(_never_waits(*pair) for pair in polls)


def work_of(block: BasicBlock) -> int:
    return block.work + _PRODUCT_WORK * block.products


class Tracer:
    """Its function takes a context, a frame, the sites, the buffers, and a rank to start at."""

    def __init__(
        self, executable: Executable, code: Code, mode: Mode, varying: Collection[str]
    ) -> None:
        self._executable, self._code, self._mode = executable, code, mode
        self._divergence = Divergence(code, varying)
        self.f = Function("warp", *[(U64, 1)] * 4, (U32, 1))
        self._context = Record(self.f, self.f.args[0], CONTEXT)
        self._run: Any = None  # the record in which the current basic block is counted
        self._may_wait = set[BasicBlock]().union(*self._divergence.waiting.values())
        kept = [i for block, body in code.items() for i in (*body, block.ending)]
        read = {n for i in kept for n in i.reads_besides(self._unread(i))}
        self.sites = Sites(mode, read)
        self._lasting = read & set[str]().union(*(block.live for block in code))
        # The bytes of a frame that have the lanes that wait at each basic block
        self.masks = FRAME.itemsize, FRAME.itemsize + -(-4 * len(code) // 64) * 64
        self.slots, self.frame_bytes = lay_out_frame(
            kept,
            self._lasting.difference(BLOCK_REGISTERS),
            self._divergence.varying,
            self.masks[1],
        )
        self.first_registers = executable.blocks[0].live & self.slots.keys()
        starts = [executable.blocks[0], *(b.next[0] for b in code if b.ending.role is Role.BARRIER)]
        self.f.switch(self.f.args[4], {block.rank: f"b{block.rank}" for block in starts})
        for block in code:
            self._trace(block)
        self.f.start("stop")
        self.f.leave(STOPPED)

    def forget_code(self) -> None:
        """Once it is compiled, keep nothing alive but what is needed to run it."""
        self._run = None
        del self.f, self._context, self._executable, self._code, self._divergence

    def _unread(self, instruction: Instruction) -> slice | None:
        is_idle = self._mode is Mode.OUTLINE and not instruction.results
        return instruction.opcode.data if is_idle or instruction.role is Role.RENDEZVOUS else None

    def _mask_at(self, block: BasicBlock) -> Any:
        return self.f.args[1] + (self.masks[0] + 4 * block.rank)

    def _lanes_at(self, blocks: Collection[BasicBlock]) -> Any:
        masks = (self.f.load(self._mask_at(b), U32) for b in sorted(blocks, key=lambda b: b.rank))
        return functools.reduce(operator.or_, masks, np.uint32(0))

    def _trace(self, block: BasicBlock) -> None:
        f, body = self.f, self._code[block]
        f.known.clear()
        f.start(f"b{block.rank}")
        warp = Warp(f, self.slots, f.load(self._mask_at(block), U32))
        f.store(self._mask_at(block), np.uint32(0))
        self._context.add("steps", work_of(block))
        if self._mode is Mode.COUNTS:
            self._count(warp, block)
        warp.kept, needed = self._divergence.kept(block), flow.live_after(block) & self._lasting
        last = {name: instruction for instruction in body for name in instruction.writes}
        self.sites.start(body)
        for instruction in body:
            warp.lasting = {n for n in instruction.writes if last[n] is instruction and n in needed}
            try:
                self._trace_one(warp, instruction)
            except Untraceable:
                warp.give_up(instruction.writes)
        self._leave(warp, block)

    def _trace_one(self, warp: Warp, instruction: Instruction) -> None:
        if instruction.role is Role.SHADOW_RECALL:
            self._recall(warp, instruction)
        elif tracer := _TRACERS.get(instruction.role):
            tracer(self.sites, warp, instruction)
        else:
            step_of(instruction)(warp)  # type: ignore[arg-type]

    def _recall(self, warp: Warp, load: Instruction) -> None:
        bits = [warp.read(arg, BITS[load.width // load.vector]) for arg in load.args]
        variable = self._executable.variables.get(names(load.addresses[0][:1])[0])
        if variable and not (variable.is_struct and CARRIES in load.mods):
            warp.fail_if(warp.lanes_of(functools.reduce(np.bitwise_or, bits) != 0))
        warp.write_all(load.writes, bits[: len(load.writes)])

    def _count(self, warp: Warp, block: BasicBlock) -> None:
        f, row = self.f, warp.frame["runs"]
        run = self._run = Record(f, row + block.rank * RUN.itemsize, RUN)
        with f.when(run["onward"] == 0, is_rare=True):
            f.call(self._context["follow"], row, np.uint64(block.rank))
            f.jump_if(run["onward"] == 0, "stop", is_rare=True)
        run.add("warps", 1)
        run.add("threads", np.bitwise_count(warp.bits))
        warp.frame["runs"] = run["onward"]
        if operations := sum(map(flops, block.body)):
            warp.frame.add("flops", warp.mask * np.uint64(operations))

    def _send(self, onward: BasicBlock, lanes: Any) -> None:
        waiting = self._lanes_at([onward]) if onward in self._may_wait else 0
        self.f.store(self._mask_at(onward), waiting | lanes)

    def _go_on(self, block: BasicBlock, onward: list[BasicBlock]) -> None:
        """Jump to the earliest basic block at which lanes wait."""
        candidates = self._divergence.candidates(block, onward)
        for each in candidates[:-1] if onward else candidates:
            self.f.jump_if(self._lanes_at([each]) != 0, f"b{each.rank}")
        self.f.jump(f"b{candidates[-1].rank}") if onward else self.f.leave(ENDED)

    def _leave(self, warp: Warp, block: BasicBlock) -> None:
        f, context, ending = self.f, self._context, block.ending
        if ending.role is Role.TRAP:
            warp.give_up(())
        elif ending.role is Role.RENDEZVOUS:
            self._require_peers(warp, block)
        elif ending.role is Role.BARRIER:
            warp.fail_if(warp.bits ^ warp.frame["exists"])
        warp.note_failures()
        if ending.guard:
            return self._branch(warp, block, warp.read(ending.guard, BOOL))
        for onward in block.next:
            self._send(onward, warp.bits)
        if block.loop:
            context["rank"] = block.rank
            fuel = f.load(context.at("fuel"), "i8", is_shared=True)
            f.jump_if((context["steps"] > fuel) | (context["has_failed"] != 0), "stop", True)
        if ending.role is not Role.BARRIER:
            return self._go_on(block, block.next)
        for vote in (i for i in self._code[block.next[0]] if i.opcode.is_barrier and i.results):
            context.add("votes", np.bitwise_count(warp.lanes_of(warp.read(vote.args[0], BOOL))))
        f.leave(block.next[0].rank)

    def _require_peers(self, warp: Warp, block: BasicBlock) -> None:
        """A warp operation waits for the lanes that it names. Here, those must be about to end."""
        busy = [b for b in self._divergence.waiting[block] if b.next or self._code[b]]
        if busy:
            named = self.f.value(warp.read(block.ending.args[0], U32))
            if named.size > 1:
                named = np.where(warp.mask, named, 0).reduce("or")  # type: ignore[attr-defined]
            warp.fail_if(self._lanes_at(busy) & (ALL_LANES if block.ending.mods else named))

    def _branch(self, warp: Warp, block: BasicBlock, condition: Value) -> None:
        if block not in self._divergence.forks:
            with self.f.when(condition):
                self._send(block.next[0], warp.bits)
                self._go_on(block, block.next[:1])
            self._send(block.next[1], warp.bits)
            return self._go_on(block, block.next[1:])
        taken = warp.lanes_of(condition)
        if self._mode is Mode.COUNTS:
            self._run.add("forks", (taken != 0) & (taken != warp.bits))
        if block.next[0] is block.next[1]:
            taken = warp.bits
        self._send(block.next[1], warp.bits ^ taken)
        self._send(block.next[0], taken)
        self._go_on(block, block.next)
