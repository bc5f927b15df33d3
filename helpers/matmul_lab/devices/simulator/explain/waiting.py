"""Words for deadlocks, and for mistakes with asynchronous operations and clusters."""

import re
from collections.abc import Collection
from typing import Any

from ...ptx.opcodes import Role
from ..engine.events import Finding
from ..engine.waits import Wait
from ..isa.mbarriers import WIDTH
from .naming import VERBS, Namer, Words, listed, spell

_HANGS = "nothing that could end the wait can still run. On a GPU the launch would hang."
_BY_LUCK = "On a GPU it often works by luck, and fails when the timing changes."
_MOST_WAITS = 4  # that are listed
# What a line waits for or arrives at, as in `full[s].wait(0)` or `wait(&ring.full[s], 0)`
_OBJECT = r"\w+(?:\[[^]]*\]|(?:\.|->)\w+)*"
_BARRIER = re.compile(
    rf"({_OBJECT})(?:\.|->)\w*(?:wait|arrive)\w*\(|(?<![.>\w])\w*(?:wait|arrive)\w*\(&({_OBJECT})"
)


def _lines(lines: Collection[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed(sorted(lines))}"


def _mbarrier(namer: Namer, facts: dict[str, Any], line: int) -> str:
    """One that lies in a struct, or in plain bytes, has only the name that this line gives it."""
    region, named = facts["region"], {"".join(n) for n in _BARRIER.findall(namer.code(line))}
    if (region.is_dynamic or region.itemsize != WIDTH) and len(named) == 1:
        name = f"the mbarrier {named.pop()}"
    else:
        name = f"the mbarrier at {namer.element(region, facts['offset'])}"
    return name + (f" (set up on {_lines(lines)})" if (lines := facts["uses"]["init"]) else "")


def _object(namer: Namer, facts: dict[str, Any], line: int) -> str:
    """What a thread waits for, and how far off that is."""
    match facts["what"]:
        case "flag":
            element = namer.element(facts["region"], facts["offset"])
            return f"for {element} to change from {facts['value']:,}"
        case "lock":
            return f"for the lock {namer.element(facts['region'], facts['offset'])}, which is taken"
        case "named":
            return (
                f"at barrier {facts['number']}, which has {facts['arrived']} of its "
                f"{facts['expected']} threads"
            )
        case "cluster":
            return f"at the cluster's barrier, which {facts['missing']} of its threads do not reach"
        case "mbarrier":
            text = (
                f"for {_mbarrier(namer, facts, line)}, which has {facts['arrived']} of its "
                f"{facts['expected']} arrivals"
            )
            if facts["bytes"] > 0:
                return f"{text} and still expects {facts['bytes']:,} bytes"
            return (
                f"{text} and {-facts['bytes']:,} bytes more than it expects"
                if facts["bytes"]
                else text
            )
        case "registers":
            return (
                f"for {facts['wanted']} registers a thread. The block would then need "
                f"{facts['needs']:,} in all, and has {facts['has']:,}"
            )
        case "block":
            return f"at {namer.names['sync']} for the rest of the block"
        case "warp":
            return "for the lanes that must run that line with it"
    return "on an address that holds no barrier"


def _sentence(namer: Namer, wait: Wait) -> str:
    who = f"Thread {namer.who(wait.thread).removeprefix('thread ')}"
    verb = f" and {wait.threads - 1} more wait" if wait.threads > 1 else " waits"
    caller = f", called from line {wait.caller}," if wait.caller else ""
    what = _object(namer, wait.facts, wait.caller or wait.line)
    return f"{who}{verb} on line {wait.line}{caller} {what}."


def _mbarrier_cure(facts: dict[str, Any]) -> str:
    uses = facts["uses"]
    if facts["bytes"] and (facts["arrived"] == facts["expected"] or not facts["arrived"]):
        if not uses["fill"]:
            return "no copy counts towards this barrier. Start one, and give it this same barrier."
        copies = f"the copies of {_lines(uses['fill'])}"
        if not uses["expect"]:
            return f"tell the barrier how many bytes {copies} bring, with expect_tx."
        return (
            f"make the bytes that {_lines(uses['expect'])} expects equal to those that {copies} "
            "bring. A box counts whole, even past the edge of its matrix, and a multicast counts "
            "in every block that it reaches."
        )
    if facts["arrived"]:
        return (
            f"make the count in the barrier's init equal to the number of threads that arrive in "
            f"each phase, on {_lines(uses['arrive'])}. Count one for each warp if one lane arrives."
        )
    if facts["phase"]:
        return (
            "earlier phases of this barrier have ended, but nobody arrives in this one. Check the "
            "parity of every wait, which starts at 0 and flips each time that its barrier is used "
            "again, and that as many phases are filled as are waited for."
        )
    return (
        "nobody arrives at this barrier. Check that as many phases are filled as are waited for, "
        "and check the parity: a producer's first wait for each empty stage must name the phase "
        "before the first."
    )


def _cure(namer: Namer, wait: Wait, waits: list[Wait]) -> str:
    match wait.facts["what"]:
        case "mbarrier":
            return _mbarrier_cure(wait.facts)
        case "named":
            return (
                "give every bar.sync and bar.arrive of a barrier the number of all the threads "
                "that use it, those that only arrive included, and let each get there equally "
                "often. A warp that only arrives must wait at a second barrier before it arrives "
                "again."
            )
        case "registers":
            return (
                f"each thread starts with {wait.facts['first']} registers, and setmaxnreg.inc can "
                "take only what other warps of its block give up with setmaxnreg.dec. Ask for "
                "fewer, or give up more."
            )
        case "lock":
            return "release the lock on every path, start it free, and hold it across no barrier."
    store = (
        "check that some thread stores what is waited for, on every path, and that it does not "
        "first wait for this one. Check the value that the flag or the counter starts from."
    )
    if all(other.facts["what"] != "block" for other in waits):
        return store
    move = f"move the wait, or the store that ends it, to the other side of {namer.names['sync']}."
    is_global = "region" in wait.facts and wait.facts["region"].space == "global"
    return f"{store} If that thread is in this block, {move}" if is_global else move


def deadlock(namer: Namer, f: Finding) -> Words:
    waits: list[Wait] = f.facts["waits"]
    what = " ".join(_sentence(namer, wait) for wait in waits[:_MOST_WAITS])
    if resident := f.facts["resident"]:
        return (
            f"{what} All {resident:,} blocks that even an H100 can hold at once are waiting, so "
            "the rest of the grid cannot start.",
            "a block starts only when another has ended and left room. On a GPU the launch would "
            "hang, or be refused if it is cooperative.",
            "launch no more blocks than can be resident, and let each loop over its share of the "
            "work. Or split the work into two launches.",
        )
    return what, _HANGS, _cure(namer, waits[0], waits)


def arrivals(namer: Namer, f: Finding) -> Words:
    facts: dict[str, Any] = {**f.facts, "region": f.region}
    barrier = _mbarrier(namer, facts, facts["caller"] or f.line)
    return (
        f"{facts['arriving']} arrivals reach {barrier} at once, but its phase "
        f"lacks only {facts['expected'] - facts['arrived']} of {facts['expected']}.",
        "the phase ends before all have arrived, and the rest count towards the next. A GPU may "
        "hang, stop the kernel, or let threads go on too early.",
        "make the count in the barrier's init equal to the number of threads that arrive in each "
        "phase, or let fewer arrive: one lane of each warp, or one thread.",
    )


def _operation(role: Role, line: int) -> str:
    return f"the {'wgmma' if role is Role.ASYNC_PRODUCT else 'asynchronous copy'} of line {line}"


def _async_cure(f: Finding) -> str:
    facts, (earlier, _) = f.facts, f.facts["roles"]
    wait_first = (
        "wait on the copy's mbarrier before using the tile. If you do, check the stage and the "
        "parity of the wait, and that the barrier expects all the bytes of all its copies."
    )
    wait_for_readers = (
        "refill a stage only when its readers have finished. Each arrives at the stage's `empty` "
        "barrier after its last read, and the producer waits there first; or all pass "
        "__syncthreads(). Check that barrier's count and parity too."
    )
    if f.region and f.region.space == "global":
        if facts["is_other_async"] and facts["other_verb"] == "read":
            return wait_first
        return (
            "let the thread that started the store wait for it with cp.async.bulk.wait_group, "
            "without `.read`. If two stores overlap, check their corners."
        )
    if not facts["is_other_async"]:
        if facts["other_verb"] == "read":
            return wait_for_readers if facts["was_written"] else wait_first
        return "pass a barrier between the two. A store needs fence.proxy.async before it, too."
    if facts["other_verb"] != "read":
        return (
            wait_first
            if facts["verb"] == "read"
            else f"{wait_for_readers} Check too that no two boxes overlap."
        )
    if earlier is Role.ASYNC_PRODUCT:
        return (
            f"{wait_for_readers} A wgmma has finished reading only when wgmma.wait_group has "
            "waited for it, so free its stage after that wait."
            if facts["was_written"]
            else wait_first
        )
    return (
        "let the thread that started the store commit it and wait for it, with "
        "cp.async.bulk.wait_group.read, and then pass a barrier before the box is written again."
    )


def async_race(namer: Namer, f: Finding) -> Words:
    facts, (earlier, later) = f.facts, f.facts["roles"]
    element, verb = namer.target(f), VERBS[facts["verb"]]
    who = namer.who(f.thread)
    if facts["is_async"] or later is Role.ASYNC_COPY:
        who = f"{_operation(later, f.line)}, in block {spell(f.thread[0], namer.grid)},"
    if facts["is_other_async"]:
        doing = "reading it" if facts["other_verb"] == "read" else "on its way there"
        other = f"while {_operation(earlier, facts['other_line'])} may still be {doing}"
    else:
        other = (
            f"and {namer.who(facts['other'])} {VERBS[facts['other_verb']]} it on line "
            f"{facts['other_line']}, with nothing to put the two in order"
        )
    return (
        f"{who} {verb} {element}{',' * (not facts['is_other_async'])} {other}.",
        "an asynchronous operation may take effect at any time from its start until it has been "
        f"waited for. {_BY_LUCK}",
        _async_cure(f),
    )


def proxy_fence(namer: Namer, f: Finding) -> Words:
    facts, (_, later) = f.facts, f.facts["roles"]
    return (
        f"{_operation(later, f.line)} reads {namer.target(f)}, "
        f"which {namer.who(facts['other'])} writes on line {facts['other_line']}, with no proxy "
        "fence between them.",
        "the copy engine and wgmma reach memory by another path than ordinary stores, the async "
        f"proxy, and a barrier alone does not make a store show there. {_BY_LUCK}",
        f"let each thread that writes run fence.proxy.async after line {facts['other_line']}, and "
        "before the barrier that follows.",
    )


def early_sums(namer: Namer, f: Finding) -> Words:
    cure = (
        "wait with wgmma.wait_group 0 first. Its number is how many of the newest groups may run "
        "on."
    )
    return (
        f"{namer.who(f.thread)} uses a sum that the wgmma of line {f.facts['other_line']} may "
        "still be adding to.",
        f"a wgmma only starts a product. Its registers hold the result after the wait. {_BY_LUCK}",
        cure
        if f.facts["is_committed"]
        else f"commit the product with wgmma.commit_group, and {cure}",
    )


def unfenced_operands(namer: Namer, f: Finding) -> Words:
    line = f.facts["other_line"]
    return (
        f"{namer.who(f.thread)} starts a wgmma with no wgmma.fence "
        + (
            f"since it wrote one of the product's registers on line {line}."
            if line
            else "before it."
        ),
        "a wgmma runs beside its thread, and is sure to see what the thread has put in its "
        f"registers only after that fence. {_BY_LUCK}",
        "let the whole warpgroup run wgmma.fence before its first product, and again after it has "
        "changed the sums, or an A that is in registers.",
    )


def early_visit(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.who(f.thread)} uses the shared memory of a block that may not have started.",
        f"a block has no shared memory until it starts. {_BY_LUCK}",
        "let every block pass the cluster's barrier, as in cluster.sync(), before any uses "
        "another's memory.",
    )


def early_exit(namer: Namer, f: Finding) -> Words:
    facts, block = f.facts, f"block {spell(f.facts['block'], namer.grid)}"
    who = namer.who(f.thread)
    cure = (
        "let every block of the cluster pass the cluster's barrier, as in cluster.sync(), before "
        "it ends."
    )
    if facts["is_async"]:
        who = f"the asynchronous copy that {who} starts here"
        cure = (
            "wait for the store with cp.async.bulk.wait_group.read 0 before the thread ends."
            if facts["verb"] == "read"
            else (
                "wait on the mbarrier of every copy that is started, and start none that is not "
                "needed."
            )
        )
    return (
        f"{who} uses the shared memory of {block}, which may have ended by then.",
        f"a block's shared memory goes to another as soon as it ends. {_BY_LUCK}",
        cure,
    )


def rank(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.who(f.thread)} names the block of rank {f.facts['rank']}, but its cluster has "
        f"{f.facts['size']}.",
        "a block can reach the shared memory of its own cluster only. A GPU stops the kernel.",
        "give the kernel __cluster_dims__, and count ranks from 0 within the cluster, not the "
        "grid.",
    )


def tensor_map(namer: Namer, f: Finding) -> Words:
    axes, has = f.facts["axes"], f.facts["has"]
    given = f"a tensor map of {has} axes" if has else "an address that holds no tensor map"
    return (
        f"{namer.who(f.thread)} gives {given} to a copy with {axes} coordinates.",
        "the copy engine reads the map from global, constant or parameter memory, and it must "
        "match the instruction. A GPU stops the kernel.",
        "declare the parameter `const __grid_constant__`, so that its address is not that of a "
        "local copy, and pass it on by reference. Give one coordinate for each axis.",
    )


def bulk_alignment(namer: Namer, f: Finding) -> Words:
    what, cure = {
        "size": ("size", "round the size to a multiple of 16 bytes, and copy the rest by hand."),
        "box": (
            "place in shared memory",
            "declare the tile with __align__(128), or 1024 if it is swizzled.",
        ),
        "corner": ("first column", "start each box at a column that is a multiple of 16 bytes."),
    }[f.facts["what"]]
    return (
        f"{namer.who(f.thread)} starts a bulk copy whose {what} is {f.facts['excess']} bytes past "
        f"a multiple of {f.facts['unit']}.",
        "the copy engine cannot make such a copy. A GPU stops the kernel.",
        cure,
    )
