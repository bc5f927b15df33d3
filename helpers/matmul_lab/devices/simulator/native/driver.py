"""Trace the function that runs blocks: each warp in turn, from one barrier to the next."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...ptx.values import U32, U64, same
from ..isa.arithmetic.integers import quotient
from .kernel import ENDED, STOPPED, Tracer
from .records import CONTEXT, FRAME, SIGNATURES, Mode, fail
from .stamps import BLOCK_SHIFT, TICK
from .tracing import Function, Loop, Record, Value
from .warp import BLOCK_REGISTERS

_NONE_YET = np.int32(-3)


class Driver:
    """Its function takes a context, a table of blocks and their number. It returns how many of
    them have ended, which is fewer if one has failed or has run out of fuel."""

    def __init__(self, tracer: Tracer) -> None:
        f = self.f = Function("blocks", *[(U64, 1)] * 3)
        self._tracer, self._mode = tracer, tracer.sites.mode
        context = self._context = Record(f, f.args[0], CONTEXT)
        with f.count(f.args[2]) as index:
            block = f.load(f.args[1] + 8 * index, U64)
            attempt = f.loop()
            self._start(block)
            self._run(index)
            if self._mode is Mode.OUTLINE:
                self._recognise(attempt)
            if self._mode is Mode.COUNTS:
                self._add_up()
            context.add("work", context["steps"])
            context["longest"] = np.maximum(context["longest"], context["steps"])
        f.leave(f.args[2])

    @contextlib.contextmanager
    def _each_warp(self) -> Iterator[Record]:
        loop = self.f.loop(self._context["frames"])
        yield Record(self.f, loop.values[0], FRAME)
        onward = loop.values[0] + self._tracer.frame_bytes
        self.f.repeat(loop, onward < self._context["frames_end"], onward)

    def _start(self, block: Any) -> None:
        f, context, number = self.f, self._context, block.astype(U32)
        for name, side in zip(BLOCK_REGISTERS, ("columns", "rows"), strict=False):
            context[name] = np.fmod(number, context[side])
            number = quotient(number, same(context[side]))
        context[BLOCK_REGISTERS[2]] = number
        context["steps"] = context["votes"] = context["epochs"] = context["signature"] = 0
        context["block_start"] = context["now"] = block + 1 << BLOCK_SHIFT
        with f.when(context["private_bytes"] != 0):
            f.copy(context["private"], context["fresh"], context["private_bytes"])
        with self._each_warp() as frame:
            f.store(frame.address + self._tracer.masks[0], frame["exists"])
            frame["oldest"] = frame["newest"] = 0
            if self._mode is Mode.COUNTS:
                frame["flops"] = frame["loads"] = frame["writers"] = 0
                frame["runs"] = context["runs"]

    def _run(self, index: Value) -> None:
        """Every warp must stop at the same place, as the threads of a block must at a barrier."""
        f, context = self.f, self._context
        epoch = f.loop(np.uint32(0))
        context["epoch_start"] = context["now"] + TICK
        f.store(reached := f.scratch(4), _NONE_YET)
        with self._each_warp() as frame:
            context["frame"] = frame.address
            if self._mode.screens:
                context["warp_start"] = context["now"] = context["now"] + TICK
            records = context.address, frame.address, context["sites"], context["buffers"]
            rank = f.call(self._tracer.f, *records, epoch.values[0]).view("i4")
            with f.when((rank == STOPPED) | (context["has_failed"] != 0), is_rare=True):
                f.leave(index)
            before = f.load(reached, "i4")
            with f.when((before != rank) & (before != _NONE_YET), is_rare=True):
                fail(context)
                f.leave(index)
            f.store(reached, rank)
        context["voted"], context["votes"] = context["votes"], 0
        context.add("epochs", 1)
        f.repeat(epoch, rank != ENDED, rank)

    def _recognise(self, attempt: Loop) -> None:
        """A block that uses shared memory as a sound one did is sound. Run any other again.

        After one that was not recognised, the next is checked in full from the start.
        """
        f, context, signature = self.f, self._context, self._context["signature"]
        place = context.at("signatures") + 8 * (signature & SIGNATURES - 1)
        is_new = (signature != 0) & (f.load(place, U64) != signature)
        was_quick, context["is_quick"] = context["is_quick"] != 0, ~is_new
        f.repeat(attempt, is_new & was_quick)
        f.store(place, signature)

    def _add_up(self) -> None:
        context = self._context
        context["barriers"] = np.maximum(context["barriers"], context["epochs"] - 1)
        with self._each_warp() as frame:
            for name in ("flops", "loads"):
                most = frame[name].reduce("umax").astype(U64)
                context[f"max_thread_{name}"] = np.maximum(context[f"max_thread_{name}"], most)
            context.add("writing_threads", np.bitwise_count(frame["writers"]))
