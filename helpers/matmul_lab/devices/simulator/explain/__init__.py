"""Put findings into words: one diagnosis for each mistake, with the root cause first."""

import itertools
import textwrap
from collections.abc import Callable, Sequence

from ....compiler.program import Program
from ....errors import Fault
from ...ptx.opcodes import Role
from ..engine.events import OF_REGISTERS, Finding, Kind, Rule
from . import bounds, control, memory, threads, waiting
from .indexing import Rerun
from .naming import Namer, Words, coordinates, listed

WORDS: dict[Rule, Callable[[Namer, Finding], Words]] = {
    Rule.INSIDE_ARRAY: bounds.address,
    Rule.INSIDE_AXIS: bounds.index,
    Rule.KNOWN_ADDRESS: memory.wild,
    Rule.IN_SHARED: memory.not_shared,
    Rule.FRAGMENT_SPACE: memory.fragment_space,
    Rule.ALIGNED: memory.misaligned,
    Rule.MEMORY_WRITTEN: memory.unwritten,
    Rule.ORDERED: threads.race,
    Rule.COPY_AWAITED: threads.unawaited_copy,
    Rule.LANE_PRESENT: threads.shuffle,
    Rule.WHOLE_BLOCK: threads.barrier,
    Rule.NAMED_LANES: threads.named_lanes,
    Rule.OWN_LANE: threads.own_lane,
    Rule.WHOLE_WARP: threads.fragment_lanes,
    Rule.SAME_FRAGMENT: threads.fragment_arguments,
    Rule.FRAGMENT_POINTER: threads.fragment_pointer,
    Rule.FRAGMENT_STRIDE: threads.fragment_stride,
    Rule.WAIT_ENDS: waiting.deadlock,
    Rule.ARRIVALS: waiting.arrivals,
    Rule.ASYNC_ORDERED: waiting.async_race,
    Rule.PROXY_FENCED: waiting.proxy_fence,
    Rule.SUMS_AWAITED: waiting.early_sums,
    Rule.OPERANDS_FENCED: waiting.unfenced_operands,
    Rule.BLOCK_STARTED: waiting.early_visit,
    Rule.BLOCK_OUTLASTS: waiting.early_exit,
    Rule.IN_CLUSTER: waiting.rank,
    Rule.TENSOR_MAP: waiting.tensor_map,
    Rule.BULK_ALIGNED: waiting.bulk_alignment,
    Rule.VARIABLE_SET: control.variable,
    Rule.LOOP_ENDS: control.loop,
    Rule.ASSERTION: control.assertion,
    Rule.DIVISOR: control.division,
}
_RELATED_LINES = ("other_line", "parting", "caller")
_BAD_ADDRESSES = (Kind.OUT_OF_BOUNDS, Kind.MISALIGNED)
_OWN_CURES = {Rule.PROXY_FENCED, Rule.BLOCK_STARTED, Rule.BLOCK_OUTLASTS, *OF_REGISTERS}
_BAD_VALUES = (Kind.RACE, Kind.UNINITIALIZED)


def _places(namer: Namer, findings: list[Finding]) -> str:
    """Such as "line 7 (y, z) and line 9 (C)"."""
    names: dict[int, dict[str, None]] = {}
    for finding in findings:
        name = namer.array(finding.region) if finding.region else ""
        names.setdefault(finding.line, {})[name] = None
    parts = [
        f"line {line} ({', '.join(arrays)})".removesuffix(" ()") for line, arrays in names.items()
    ]
    return listed(parts)


def paragraphs(words: Sequence[str]) -> list[str]:
    """What happened, and perhaps why it is wrong and the usual cure."""
    texts = map("".join, zip(("", "Why it is wrong: ", "Usual cure: "), words, strict=False))
    return [textwrap.fill(text, 92, break_on_hyphens=False) for text in texts]


def _fault(namer: Namer, f: Finding, echoes: list[Finding], rerun: Rerun) -> Fault:
    if f.rule in bounds.RULES:
        bounds.investigate(f, rerun)
    what, why, cure = WORDS[f.rule](namer, f)
    if f.threads > 1 and f.kind not in (Kind.ENDLESS, Kind.DIVERGENCE, Kind.DEADLOCK):
        what += f" {'In all,' if f.has_all_threads else 'At least'} {f.threads:,} threads do this."
    if f.facts.get("caller") not in (None, 0, f.line):
        what += f" The function was called from line {f.facts['caller']}."
    if echoes:
        what += f" The same mistake shows on {_places(namer, echoes)}."
    related = (*map(f.facts.get, _RELATED_LINES), *f.facts.get("quoted", ()))
    quoted = sorted(filter(None, {f.line, *related}))
    place = f"on line {f.line} of" if f.line else "in"
    parts = [f"{f.kind.value} {place} {namer.program.name}"]
    parts += map(namer.quote, quoted)
    parts += paragraphs((what[0].upper() + what[1:], why, namer.with_wrappers(cure)))
    block, thread = coordinates(f.thread[0], namer.grid), coordinates(f.thread[1], namer.block)
    return Fault(f.kind.value, f.line, block, thread, "\n".join(parts))


def _lines(finding: Finding) -> set[int]:
    return {finding.line, finding.facts.get("other_line", finding.line)}


def _space(finding: Finding) -> str:
    return finding.region.space if finding.region else ""


def _same_mistake(a: Finding, b: Finding) -> bool:
    if a.kind != b.kind or (a.rule is not b.rule and not _OWN_CURES.isdisjoint((a.rule, b.rule))):
        return False
    if a.rule in OF_REGISTERS:
        return True
    if (
        _lines(a) & _lines(b)
        or (a.region is not None and a.region is b.region)
        or (a.rule is b.rule and a.rule in (Rule.KNOWN_ADDRESS, Rule.WHOLE_WARP))
    ):
        return True
    if a.kind is Kind.RACE:  # one barrier would part both pairs
        return _space(a) == _space(b) and a.facts.get("barrier_line") == b.facts.get("barrier_line")
    return _space(a) == _space(b) != ""  # one missing guard, or one tile's twin


def _spoils_barrier(cause: Finding) -> bool:
    """Whether it leaves a barrier with counts that mean nothing."""
    return bool(cause.facts.get("is_barrier")) or Role.BARRIER_INIT in cause.facts.get("roles", ())


def _is_refill(race: Finding) -> bool:
    """Whether a copy overwrites a tile too early. Its barrier can then run a phase ahead."""
    return race.facts["roles"][1] is Role.BULK_COPY and race.facts["verb"] == "write"


def _is_idle(deadlock: Finding) -> bool:
    """Whether the wait is for an mbarrier that has ended some phases, and has begun no other."""
    facts = deadlock.facts["waits"][0].facts if deadlock.rule is Rule.WAIT_ENDS else {}
    return bool(facts.get("phase")) and not (facts["arrived"] or facts["bytes"])


def _follows_from(effect: Finding, cause: Finding) -> bool:
    if effect.rule is Rule.VARIABLE_SET or effect is cause:
        return False
    if effect.rule is Rule.BLOCK_STARTED:  # the same barrier is missing, and the other says more
        return cause.facts.get("crosses_blocks", False) or _spoils_barrier(cause)
    if effect.kind is Kind.DEADLOCK:
        is_miscounted = (effect.rule, cause.rule) == (Rule.WAIT_ENDS, Rule.ARRIVALS)
        is_lost = cause.kind in (*_BAD_ADDRESSES, Kind.DIVERGENCE) and cause.time < effect.time
        is_lapped = cause.rule is Rule.ASYNC_ORDERED and _is_refill(cause) and _is_idle(effect)
        return is_miscounted or is_lost or is_lapped or _spoils_barrier(cause)
    if cause.rule is Rule.ARRIVALS or _spoils_barrier(cause):
        return effect.kind in _BAD_VALUES and not _spoils_barrier(effect)
    if cause.rule is Rule.ASYNC_ORDERED:
        is_knock_on = effect.rule in (Rule.MEMORY_WRITTEN, Rule.BLOCK_OUTLASTS)
        return is_knock_on and effect.region is cause.region and not _spoils_barrier(effect)
    if effect.rule is Rule.DIVISOR:  # a faulty read gives a zero
        return cause.kind in (*_BAD_ADDRESSES, Kind.UNINITIALIZED) and cause.time < effect.time
    if cause.rule in (Rule.VARIABLE_SET, Rule.DIVISOR):  # such an index or pointer leads anywhere
        return effect.kind in _BAD_ADDRESSES and effect.time > cause.time
    if cause.kind is Kind.DIVERGENCE:
        return effect.kind in _BAD_VALUES
    if cause.rule is Rule.COPY_AWAITED:
        return effect.rule in (Rule.ORDERED, Rule.MEMORY_WRITTEN) and effect.region is cause.region
    if cause.kind in _BAD_ADDRESSES and effect.kind in _BAD_VALUES:
        # Threads that should have been kept out also land on their neighbours' elements.
        is_alike = effect.kind is Kind.RACE and _space(effect) == _space(cause)
        return effect.region is cause.region or is_alike
    # A read that comes before the write it was meant to follow finds nothing there.
    return (cause.rule, effect.kind) == (Rule.ORDERED, Kind.UNINITIALIZED) and (
        effect.region is cause.region
        and effect.line == cause.facts["other_line"]
        and cause.facts["verb"] == "write"
        and effect.line != cause.line
    )


def _is_within_block(finding: Finding) -> bool:
    """Triton's compiler manages a block's threads, registers and shared memory, not its user.

    It lets spare threads repeat the others' work, or work on values that are never stored.
    """
    if finding.rule is Rule.ORDERED:
        return not finding.facts["crosses_blocks"]
    return finding.kind in _BAD_VALUES and _space(finding) != "global"


def is_reported(finding: Finding, program: Program) -> bool:
    return not (finding.is_allowed or (program.language == "triton" and _is_within_block(finding)))


def diagnose(findings: list[Finding], namer: Namer, rerun: Rerun) -> list[tuple[Fault, Finding]]:
    """One fault for each mistake, in the order in which they were made."""
    groups: list[list[Finding]] = []
    # A loop is known to be endless only long after it has run off the end of its arrays.
    loops = [finding for finding in findings if finding.kind is Kind.ENDLESS]
    for loop, other in itertools.product(loops, findings):
        if other.kind is Kind.OUT_OF_BOUNDS and other.line in loop.facts["lines"]:
            loop.time = min(loop.time, other.time - 1)
    for finding in sorted(findings, key=lambda finding: finding.time):
        if any(_follows_from(finding, cause) for cause in findings):
            continue
        for group in groups:
            if any(_same_mistake(finding, member) for member in group):
                group.append(finding)
                break
        else:
            groups.append([finding])
    return [(_fault(namer, group[0], group[1:], rerun), group[0]) for group in groups]
