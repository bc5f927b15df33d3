"""Find values that nothing ever set: in memory, in variables, and from shuffles.

Unwritten memory holds a poison pattern, so a read shows at once whether it found any.

Registers need more care, because copying an undefined value is harmless and compilers do it all
the time. Each register that could hold one gets a shadow register, which says for every thread
whether it does. An unset variable is reported when it is first computed with. A value shuffled
from a lane that took no part is reported only if it is stored: reductions discard many such.
"""

import functools
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from .. import accesses, warps
from ..events import Access, Watcher, at, both, first
from ..machine import Batch, Step
from ..ptx import Instruction
from ..values import BITS, BOOL, I64, U32, UNWRITTEN, as_type, reader

_UNSET = 2**32 - 1  # in a shadow; 0 means defined, and anything else is the line of a shuffle
_POISON_BYTES = UNWRITTEN.tobytes()[:2]
_FEW = 1024  # values; so few are searched sooner as bytes than as an array
_COPIES = ("mov", "selp", "shfl")


class UnwrittenMemory(Watcher):
    """Reports reads of memory that still holds its poison."""

    def access(self, batch: Batch, access: Access) -> None:
        if access.kind == "write" or not access.region.watch_unwritten:
            return
        if "copy" in access.instruction.mods and _partly_written(access):
            return
        for i, value in enumerate(access.values):
            if value.itemsize == 1:  # a single byte of poison is too much like data
                return
            if value.size <= _FEW and _POISON_BYTES not in value.tobytes():
                continue
            bits = value.view(BITS[value.itemsize])
            poison = bits == as_type(UNWRITTEN, bits.dtype)
            if poison.any() and (who := batch.spread(both(access.mask, poison))).any():
                offset = at(access.offset, first(who)) + i * value.itemsize
                line, region = access.instruction.line, access.region
                facts = {"offset": offset, "caller": access.instruction.caller}
                batch.report("uninitialized-read", "memory", line, who, region, **facts)
                bits ^= poison  # spoil the copy, or it would be reported wherever it goes next


def _partly_written(access: Access) -> bool:
    """Whether this may be part of a struct that has been written, apart from unused parts."""
    if len(access.values) == 1:
        return access.width < access.region.itemsize and access.values[0].dtype.kind == "u"
    poisons = (
        as_type(v, BITS[v.itemsize]) == as_type(UNWRITTEN, BITS[v.itemsize]) for v in access.values
    )
    return not both(access.mask, functools.reduce(np.logical_and, poisons)).any()


def _mark_copies(code: list[Instruction]) -> list[Instruction]:
    """Mark the loads that could be copying a struct: those whose values are only stored."""
    computed = {n for each in code for n in (each.args[:1] if each.op == "st" else each.reads)}
    return [
        replace(each, mods=("copy", *each.mods))
        if each.op == "ld" and computed.isdisjoint(each.results)
        else each
        for each in code
    ]


def _reachable(code: list[Instruction], seeds: set[str], through_all: bool) -> set[str]:
    """The registers that a value can flow into from the seeds."""
    users: dict[str, list[Instruction]] = {}
    for each in code:
        if each.op in _COPIES or (through_all and each.op not in ("ld", "atom")):
            for name in each.args[:1] if each.op == "shfl" else each.reads:
                users.setdefault(name, []).append(each)
    found, pending = set(seeds), list(seeds)
    while pending:
        for each in users.get(pending.pop(), ()):
            pending += set(each.results) - found
            found.update(each.results)
    return found


def instrument(
    code: list[Instruction], unset: Collection[str], names: Mapping[str, str]
) -> list[Instruction]:
    """Add the `shadow` instructions, given the registers that may be read before they are set."""
    variables = _reachable(code, set(unset), through_all=False)
    shuffled = _reachable(code, {e.results[0] for e in code if e.op == "shfl"}, through_all=True)
    watched = variables | shuffled

    def shade(name: str) -> str:
        return name.lstrip("!") + "?" if name.lstrip("!") in watched else "0"

    def new(form: str, results: list[str], args: list[str], line: int, name: str = "") -> None:
        checked.append(Instruction("shadow", (form,), (*results,), (*args,), 0, "", name, line))

    checked = [Instruction("mov", ("u32",), (shade(name),), (str(_UNSET),)) for name in unset]
    for each in _mark_copies(code):
        copied = {"mov": each.args, "selp": each.args[:2], "shfl": each.args[:1]}.get(each.op, ())
        if each.op == "st" and each.args[0].startswith("__local_depot"):
            copied = each.args  # an unset register holds poison, which will be found there
        for name in (name for name in each.reads if name not in copied):
            if name in variables:
                new("use", [shade(name)], [shade(name)], each.line, names.get(name, ""))
        if each.op in ("st", "atom", "red") and shuffled.intersection(each.args[1:]):
            new("store", [], [each.args[0], *map(shade, each.args[1:])], each.line)
        results = [shade(name) for name in each.results if name in watched]
        if each.op == "shfl":
            checked.append(
                Instruction(
                    "shadow",
                    ("shfl", *each.mods[1:]),
                    (results[0],),
                    (shade(each.args[0]), *each.args[1:3]),
                    line=each.line,
                )
            )
            results = results[1:]
        if results and each.op == "selp":
            args = (shade(each.args[0]), shade(each.args[1]), each.args[2])
            checked.append(Instruction("selp", ("u32",), (results[0],), args))
        elif results:
            sources = [] if each.op in ("ld", "atom", "shfl") else each.reads
            new("merge", results, ["0", *map(shade, sources)], each.line)
        checked.append(each)
    return checked


def shadow(each: Instruction) -> Step:
    """Keep or test a shadow register."""
    readers = [reader(arg, U32) for arg in each.args]

    def merge(batch: Batch) -> None:
        worst = readers[0](batch.registers)
        for read in readers[1:]:
            worst = np.maximum(worst, read(batch.registers))
        for name in each.results:
            batch.write(name, worst)

    def use(batch: Batch) -> None:
        state = readers[0](batch.registers)
        if (who := both(batch.mask, state == _UNSET)).any():
            who = batch.spread(who)
            batch.report("uninitialized-read", "variable", each.line, who, name=each.target)
            state = np.where(who, 0, state)
        batch.write(each.results[0], state)

    def store(batch: Batch) -> None:
        local = accesses.in_space(batch, reader(each.args[0], I64)(batch.registers), "local")
        for read in readers[1:]:
            state = read(batch.registers)
            if (who := batch.spread(both(batch.mask, state.astype(BOOL) & ~local))).any():
                line = at(state, first(who))
                batch.report("uninitialized-read", "shuffle", line, who, stored_at=each.line)

    def shuffle(batch: Batch) -> None:
        state, (source, _) = readers[0](batch.registers), warps.source_lanes(batch, each)
        if batch.mask is not None or state.size > 1:
            state = warps.exchange(batch, state, source, np.uint32(max(each.line, 1)))
        batch.write(each.results[0], state)

    return {"merge": merge, "use": use, "store": store, "shfl": shuffle}[each.mods[0]]
