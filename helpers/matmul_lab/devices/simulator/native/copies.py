"""Trace `cp.async`. As in the interpreter, a copy lands when its thread waits for it."""

import numpy as np

from ....runtime.specs import WARP
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Role
from ...ptx.values import U32, U64
from ..isa.async_copies import bytes_wanted
from .records import COPIES, COPY, PLANE, Mode
from .sites import Member, Site, Sites
from .tracing import Record, Untraceable, Value
from .warp import Warp


def _copy(warp: Warp, number: Value) -> Record:
    return Record(warp.f, warp.frame["copies"] + (number & COPIES - 1) * COPY.itemsize, COPY)


def _read(sites: Sites, warp: Warp, instruction: Instruction, size: int, words: Value) -> None:
    """What lies past the bytes that are wanted is zero."""
    f, members = warp.f, [Member(instruction, 0)]
    source = sites.address(warp, instruction.addresses[1], is_short=False)
    length = bytes_wanted(instruction, size)(warp.registers)  # type: ignore[arg-type]
    whole = warp.lanes_of(length >= size)
    sites.access(warp, Site("read", members, size, False), source, words, whole)
    if isinstance(length, np.ndarray) and (length >= size).all():
        return
    keeps_words = sites.mode is not Mode.OUTLINE
    for plane in range(0, size // 4 * PLANE * keeps_words, PLANE):
        f.store(words + plane, np.where(whole.unpacked(), f.load(words + plane, U32, WARP), 0))
    partial, byte = warp.lanes_of(length > 0) & ~whole, sites.buffer(warp, 1)
    with f.when(partial != 0, is_rare=True), f.count(size - 1) as i:
        reaching = warp.lanes_of(i < f.value(length, U64)) & partial
        sites.access(warp, Site("read", members, 1, False), source + i, byte, reaching)
        if keeps_words:
            found = np.where(reaching.unpacked(), f.load(byte, "u1", WARP), 0).astype(U32)
            place = words + (i >> 2) * PLANE
            f.store(place, f.load(place, U32, WARP) | found << (i.astype(U32) & 3) * 8)


def start(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    if "shared" not in instruction.mods:
        raise Untraceable(instruction.name)
    frame, size, members = warp.frame, instruction.args[0][0], [Member(instruction, 0)]
    assert isinstance(size, int)
    copy = _copy(warp, newest := frame["newest"])
    warp.fail_if(newest - frame["oldest"] >= COPIES)
    _read(sites, warp, instruction, size, copy.at("words"))
    target = sites.address(warp, instruction.addresses[0], is_short=True)
    if sites.mode.screens:
        sites.access(warp, Site("copy", members, size, True), target, copy.at("words"))
    copy["site"], copy["land"] = sites.add(warp, Site("land", members, size, True))
    copy["address"], copy["group"], copy["mask"] = target, frame["committed"], warp.bits
    frame["newest"] = newest + 1


def commit(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    warp.frame.add("committed", warp.mask)


def wait(sites: Sites, warp: Warp, instruction: Instruction) -> None:
    f, frame = warp.f, warp.frame
    if not instruction.args:
        commit(sites, warp, instruction)
    allowed = warp.read(instruction.args[0], np.dtype("i4")) if instruction.args else 0
    oldest, limit = frame["oldest"], frame["committed"] - allowed
    with f.when((flying := frame["newest"] - oldest) != 0), f.count(flying) as i:
        copy = _copy(warp, number := oldest + i.astype(U32))
        landing = warp.lanes_of(copy["group"] < limit) & copy["mask"]
        operands = warp.context.address, copy["site"], copy.at("words"), landing, copy["address"]
        warp.call(copy["land"], *operands)
        copy["mask"] = left = copy["mask"] & ~landing
        frame.add("oldest", (left == 0) & (frame["oldest"] == number))


TRACERS = {Role.ASYNC_COPY: start, Role.COPY_COMMIT: commit, Role.COPY_WAIT: wait}
