"""Words for faults in how threads work together: races, barriers and warp operations."""

from dataclasses import replace

from ....display.numerals import counted
from ....runtime.specs import WARP
from ...ptx.opcodes import Role
from ..engine.events import Finding
from .memory import wild
from .naming import VERBS, Namer, Words, spell


def _between_blocks(namer: Namer, f: Finding) -> str:
    facts, fence = f.facts, namer.names["fence"]
    if f.region and f.region.space == "shared":
        return (
            "pass the cluster's barrier, as in cluster.sync(), between the two. It spans its "
            "blocks."
        )
    if facts["verb"] == facts["other_verb"] == "atomic":
        return (
            "an atomic such as atomicAdd_block is one only within its block. Use "
            f"{namer.names['add']}."
        )
    if facts["was_signalled"]:
        return (
            f"the other block signals with an atomic, but line {facts['other_line']} may not show "
            f"by then. Put {fence} between the two, and after it {namer.names['sync']} if another "
            "thread signals than the one that stores."
        )
    if facts["has_fence"]:
        return (
            f"{fence} makes no thread wait, so it is not a barrier. Split the work into two "
            "launches, or let the block that is last to finish do the rest."
        )
    if {facts["verb"], facts["other_verb"]} == {"write", "atomic"}:
        return "no barrier spans blocks. Set the first value before the launch, not in the kernel."
    return f"no barrier spans blocks. Give each element one writer, or use {namer.names['add']}."


def _race_cure(namer: Namer, f: Finding) -> str:
    facts, sync, add = f.facts, namer.names["sync"], namer.names["add"]
    one_line = facts["other_line"] == f.line
    if facts["crosses_blocks"]:
        return _between_blocks(namer, f)
    if Role.BARRIER_INIT in facts["roles"]:
        return f"let one thread set the barrier up, and pass {sync} before any other uses it."
    if facts["has_barriers"] and facts["crosses_warps"] and not one_line:
        return (
            f"let the first thread arrive at a barrier after line {facts['other_line']}, and the "
            f"second wait there before line {f.line}. If they do, check the barrier's number or "
            "stage, its count and its parity. Where one lane arrives for its warp, put "
            f"{namer.names['warp']} before that."
        )
    if facts["was_signalled"] and not facts["has_fence"]:
        return (
            f"an atomic alone does not publish line {facts['other_line']}. If it is a lock or a "
            f"flag, put {namer.names['fence']} before it is released. Otherwise use {sync}."
        )
    if one_line and "store_matrix_sync" in namer.code(f.line):
        return "check each fragment's corner and its leading dimension, so that none overlap."
    if facts["verb"] == facts["other_verb"] and facts["other_line"] < f.line:
        return (
            f"if line {f.line} is meant to replace what line {facts['other_line']} stored, put "
            f"{sync} between them. If not, give each element one writer: check the index."
        )
    if facts["verb"] == facts["other_verb"]:
        return "give each element one writer: check the index, or let only one thread store."
    mentions = namer.code(f.line).count(f"{f.region.name}[") if f.region else 0
    is_update = one_line and mentions == 1 and facts["verb"] == "read"  # such as `y[i] += x`
    if is_update or (not one_line and facts["verb"] == "write" and facts["has_company"]):
        return f"several threads update this one element. Use {add}, or a reduction."
    is_one_warp = facts["one_warp"] and not facts["crosses_warps"]
    is_last_warp = is_one_warp and namer.threads > WARP
    call = namer.names["warp"] if is_last_warp else sync
    if one_line and facts["other_verb"] == "read":
        cure = (
            f"if several threads add to one place, use {add} or a reduction. "
            f"Otherwise read into a variable, call {call}, and then write."
        )
    elif facts["other_line"] < f.line:
        cure = f"put {call} between line {facts['other_line']} and line {f.line}."
    else:
        cure = f"put {call} after line {facts['other_line']}, before line {f.line} runs again."
    if is_last_warp:
        return (
            f"{cure} Only one warp gets this far, so all of its lanes must reach that call, and "
            "the rest of the block need not. Where a line reads another lane's element and writes "
            "its own, read into a variable, and put one between the read and the write too."
        )
    if is_one_warp:
        cure += f" Where only one warp gets this far, use {namer.names['warp']}."
    if facts["is_partial"]:
        cure += " Keep it outside any `if` that only some threads enter."
    return cure


def race(namer: Namer, f: Finding) -> Words:
    facts = f.facts
    why = "threads run in no fixed order, so the result depends on which gets there first."
    return (
        f"{namer.who(facts['other'])} {VERBS[facts['other_verb']]} {namer.target(f)} on line "
        f"{facts['other_line']}, and {namer.deed(f)} it on line {f.line}, with no barrier between "
        "them.",
        why + " That holds even for the lanes of one warp." * (not facts["crosses_warps"]),
        _race_cure(namer, f),
    )


def unawaited_copy(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.deed(f)} {namer.target(f)} while the asynchronous copy of line "
        f"{f.facts['other_line']} may still be on its way there.",
        "such a copy is sure to have landed only when its own thread has waited for it. A barrier "
        "does not wait for copies.",
        "commit the copies, wait for them (__pipeline_wait_prior, or cp.async.wait_group), and "
        "then pass the barrier. The number in a wait is how many of the newest groups may stay "
        "in flight, so near the end of a loop, commit a group even if it is empty.",
    )


def own_lane(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.who(f.thread)} takes part with the mask {f.facts['mask']:#x}, which leaves out "
        f"its own lane, {f.thread[1] % WARP}.",
        "a mask has one bit for each lane that takes part. The result is undefined.",
        "use 0xffffffff when the whole warp takes part.",
    )


def _parting(f: Finding) -> str:
    return f" It went another way on line {f.facts['parting']}." if f.facts["parting"] else ""


def _reach(f: Finding) -> str:
    return "reaches" if f.facts["arrived"] == 1 else "reach"


def named_lanes(namer: Namer, f: Finding) -> Words:
    return (
        f"warp {f.thread[1] // WARP} waits here for {namer.who(f.thread)}, which its mask names, "
        f"but that thread waits at the barrier on line {f.facts['other_line']}.{_parting(f)}",
        "each waits for the other. A GPU may hang, or carry on with wrong values.",
        "move the call out of the `if`, so that all 32 lanes reach it.",
    )


def barrier(namer: Namer, f: Finding) -> Words:
    if f.facts["has_ended"]:
        instead = "has already ended"
        why = (
            "A GPU does not wait for one that has ended, and that thread's share of the work, "
            "such as loading a tile, is never done."
        )
    else:
        instead = f"waits at the one on line {f.facts['other_line']}"
        why = "Otherwise a GPU may hang, or let threads go on too early."
    return (
        f"only {f.facts['arrived']} of a block's {namer.threads} threads {_reach(f)} this barrier; "
        f"{namer.who(f.thread)} {instead}.{_parting(f)}",
        f"every thread of a block must reach the same barrier. {why}",
        "keep every thread going. Guard its loads and stores, and leave the barrier outside "
        "any `if` or loop whose condition differs between threads.",
    )


def shuffle(namer: Namer, f: Finding) -> Words:
    return (
        f"this shuffle reads from a lane that takes no part in it, and {namer.who(f.thread)} "
        f"stores the outcome on line {f.facts['stored_at']}.",
        "a lane that has returned, was skipped or was never launched has no value to give.",
        "let all 32 lanes reach the shuffle, and give the idle ones a zero to contribute.",
    )


def fragment_lanes(namer: Namer, f: Finding) -> Words:
    warp = f"warp {f.thread[1] // WARP} of block {spell(f.thread[0], namer.grid)}"
    if (size := f.facts["size"]) > WARP:
        return (
            f"only {f.facts['arrived']} of the {size} threads of the warpgroup of {warp} reach "
            "this call.",
            "a wgmma is shared by four warps in a row. Without all of them, a GPU may hang.",
            f"give each role whole warpgroups, which start at a multiple of {size} threads.",
        )
    return (
        f"only {f.facts['arrived']} of the 32 lanes of {warp} {_reach(f)} this call.",
        "a fragment is spread over a whole warp. Without all of it, a GPU may hang.",
        "launch blocks of whole warps, and guard the call only with a condition that is the "
        "same for all 32 lanes.",
    )


def fragment_arguments(namer: Namer, f: Finding) -> Words:
    if f.facts.get("is_descriptor"):
        return (
            f"{namer.who(f.thread)} passes another descriptor than the first thread of its "
            "warpgroup.",
            "the four warps make one product together, and must agree on where its tiles are.",
            "work out the tile's corner from the warpgroup's number, not from the warp's.",
        )
    return (
        f"{namer.who(f.thread)} passes another pointer or leading dimension than the first "
        "lane of its warp.",
        "the 32 lanes move one fragment together, and must agree on where it is.",
        "work out the tile's corner from the warp's number, not from the thread's.",
    )


def fragment_pointer(namer: Namer, f: Finding) -> Words:
    if not f.region:
        return wild(namer, replace(f, facts={"verb": "read"}))
    return (
        f"{namer.who(f.thread)} has a fragment start at {namer.target(f)}, which is "
        f"{counted((f.facts['offset'] + f.region.start) % 32, 'byte')} past a multiple of 32.",
        "load_matrix_sync and store_matrix_sync need an address that is a multiple of 32.",
        "declare a shared tile with __align__(32), and start each fragment a multiple of 32 "
        "bytes into it. Copy any other tile to such a place first.",
    )


def fragment_stride(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.who(f.thread)} passes a leading dimension of "
        f"{counted(f.facts['stride'], 'byte')}.",
        "a fragment's rows, or its columns, must be a multiple of 16 bytes apart.",
        "make the leading dimension a multiple of 8 halves or 4 floats. If the matrix's own "
        "is not, copy the tile to shared memory first.",
    )
