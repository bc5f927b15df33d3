"""Put findings into words: one diagnosis for each mistake, with the root cause first."""

import itertools
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....errors import Fault, Index3
from ....runtime.launch import WARP, Launch
from ..events import Finding, Thread
from ..memory import Region

_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}
_NAMES = {
    "cuda": {"sync": "__syncthreads()", "warp": "__syncwarp()", "add": "atomicAdd"},
    "numba": {"sync": "cuda.syncthreads()", "warp": "cuda.syncwarp()", "add": "cuda.atomic.add"},
}
_RELATED_LINES = ("other_line", "parting", "caller")
Words = tuple[str, str, str]  # what happened, why it is wrong, and the usual cure


def coordinates(number: int, extent: Index3) -> Index3:
    z, y, x = np.unravel_index(number, extent[::-1])
    return int(x), int(y), int(z)


def spell(number: int, extent: Index3) -> str:
    """A thread or a block as `5` or `(3, 1)`: x first, and only the axes in use."""
    used = coordinates(number, extent)[: 3 if extent[2] > 1 else 2 if extent[1] > 1 else 1]
    return str(used if len(used) > 1 else used[0])


def _places(findings: list[Finding]) -> str:
    """Such as "line 7 (y, z) and line 9 (C)"."""
    names: dict[int, dict[str, None]] = {}
    for each in findings:
        names.setdefault(each.line, {})[each.region.name if each.region else ""] = None
    parts = [
        f"line {line} ({', '.join(arrays)})".removesuffix(" ()") for line, arrays in names.items()
    ]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


class Writer:
    """Has the words for each form of finding."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.lines = launch, launch.program.source.split("\n")
        self.is_python = launch.program.language == "numba"
        self.names = _NAMES[launch.program.language]

    def who(self, thread: Thread) -> str:
        launch = self.launch
        return f"thread {spell(thread[1], launch.block)} of block {spell(thread[0], launch.grid)}"

    def code(self, line: int) -> str:
        return self.lines[line - 1].strip() if 0 < line <= len(self.lines) else ""

    def subscript(self, name: str, indices: list[int]) -> str:
        return f"{name}[{(', ' if self.is_python else '][').join(map(str, indices))}]"

    def element(self, region: Region, offset: int) -> str:
        """An element as the source would write it."""
        index = offset // region.itemsize
        if abs(index) >= 2**31:  # an unsigned index that fell below zero
            index = (index + 2**31) % 2**32 - 2**31
        if not region.shape and region.size == region.itemsize and not region.is_dynamic:
            return region.name if index == 0 else f"(&{region.name})[{index}]"
        if len(region.shape) < 2 or (region.space == "global" and not self.is_python):
            return f"{region.name}[{index}]"
        indices: list[int] = []
        for extent in region.shape[:0:-1]:
            index, inner = divmod(index, max(extent, 1))
            indices.insert(0, inner)
        return self.subscript(region.name, [index, *indices])

    def _bounds_cure(self, region: Region | None) -> str:
        if region and region.is_dynamic:
            return "shared_bytes counts bytes, not elements: multiply by the size of one element."
        if region and region.space == "shared":
            return (
                "index a tile by the thread's place in its block, not by its row or column in the "
                "matrix, and launch the shape of block that the kernel expects."
            )
        if region and region.space == "local":
            return "check the loop's bounds against the array's size."
        if region and len(region.shape) < 2:
            return "test the index against the array's length first, and check the length you pass."
        return (
            "test the row and the column, each against its own limit, before this access. "
            "If you do, check the index itself: each matrix has its own row length."
        )

    def address(self, f: Finding) -> Words:
        assert f.region
        region, offset, width = f.region, f.facts["offset"], f.facts["width"]
        does = f"{self.who(f.thread)} {_VERBS[f.facts['verb']]}"
        if f.kind == "misaligned":
            return (
                f"{does} {width} bytes at once from {self.element(region, offset)} on, which is "
                f"{(offset + region.start) % width} bytes past a multiple of {width}.",
                f"a GPU moves {width} bytes at once only if the address is a multiple of {width}.",
                "use the wide access only where every row starts at such an address, and take "
                "one element at a time otherwise.",
            )
        last = offset + width - region.itemsize if 0 <= offset < region.size else offset
        has = f"{region.size // region.itemsize:,} element{'s' * (region.size != region.itemsize)}"
        if len(region.shape) > 1:
            has += f" ({' x '.join(map(str, region.shape))})"
        elif region.is_dynamic:
            has += f" (the launch has shared_bytes={region.size})"
        return (
            f"{does} {self.element(region, last)}, but {region.name} has {has}.",
            "a GPU does not check indices. It uses whatever lies there, or stops the program.",
            self._bounds_cure(region),
        )

    def index(self, f: Finding) -> Words:
        name, extents = f.region.name if f.region else "an array", f.facts["extents"]
        axis = f.facts["axis"]
        which = (
            "index" if len(extents) == 1 else f"{('first', 'second', 'later')[min(axis, 2)]} index"
        )
        return (
            f"{self.who(f.thread)} uses {self.subscript(name, f.facts['indices'])}, but the "
            f"{which} of {name} must be at least 0 and less than {extents[axis]}.",
            "a GPU does not check indices. This one lands in another row, or outside the array.",
            self._bounds_cure(f.region),
        )

    def wild(self, f: Finding) -> Words:
        return (
            f"{self.who(f.thread)} {_VERBS[f.facts['verb']]} an address that belongs to no array.",
            "the pointer is null, was never set, or was moved very far.",
            "trace the pointer back to the array that it should point into.",
        )

    def memory(self, f: Finding) -> Words:
        assert f.region
        cure = {
            "shared": "store something in every slot that is read. Where a tile hangs over the "
            "edge of the matrix, store a zero instead of skipping the slot.",
            "local": "set every element before the first `+=`.",
        }.get(
            f.region.space,
            "add up in a variable that starts at 0 and store it once, or clear the array first.",
        )
        if not f.region.shape and not f.region.is_dynamic:
            cure = f"give {f.region.name} a value before it is read."
        if f.region.space == "local" and re.search(r"\b(mma|store_matrix)_sync", self.code(f.line)):
            cure = "set every fragment first, with fill_fragment or load_matrix_sync."
        return (
            f"{self.who(f.thread)} reads {self.element(f.region, f.facts['offset'])}, which "
            "nothing has written.",
            f"{f.region.space} memory is not cleared for you. It often holds zeros, so the answer "
            "can be right today and wrong tomorrow.",
            cure,
        )

    def variable(self, f: Finding) -> Words:
        guess = re.match(r"(\w+)\s*[-+*]=", self.code(f.line))
        name = f.facts["name"] or (guess and guess[1])
        return (
            f"{self.who(f.thread)} uses {f'`{name}`' if name else 'a variable'} before it is set.",
            "a variable does not start at zero. It holds whatever its register held before.",
            "give it a value where you declare it. Every path through a function needs a `return`."
            if not name
            else "give it a value where you declare it, as in `float sum = 0.0f;`.",
        )

    def shuffle(self, f: Finding) -> Words:
        return (
            f"this shuffle reads from a lane that takes no part in it, and {self.who(f.thread)} "
            f"stores the outcome on line {f.facts['stored_at']}.",
            "a lane that has returned, was skipped or was never launched has no value to give.",
            "let all 32 lanes reach the shuffle, and give the idle ones a zero to contribute.",
        )

    def race(self, f: Finding) -> Words:
        assert f.region
        facts, sync, add = f.facts, self.names["sync"], self.names["add"]
        one_line = facts["other_line"] == f.line
        if facts["crosses_blocks"]:
            cure = f"no barrier spans blocks. Give each element one writer, or use {add}."
        elif one_line and "store_matrix_sync" in self.code(f.line):
            cure = "check each fragment's corner and the pitch of its rows, so that none overlap."
        elif facts["verb"] == facts["other_verb"]:
            cure = "give each element one writer: check the index, or let only one thread store."
        elif one_line and facts["other_verb"] == "read":
            cure = (
                f"if several threads add to one place, use {add} or a reduction. "
                f"Otherwise read into a variable, call {sync}, and then write."
            )
        elif facts["other_line"] < f.line:
            cure = f"put {sync} between line {facts['other_line']} and line {f.line}."
        else:
            cure = f"put {sync} after line {facts['other_line']}, before line {f.line} runs again."
        why = "threads run in no fixed order, so the result depends on which gets there first."
        if not facts["crosses_warps"]:
            why += " That holds even for the lanes of one warp."
            if sync in cure and facts["one_warp"]:
                cure += f" Where only one warp gets this far, use {self.names['warp']}."
        return (
            f"{self.who(facts['other'])} {_VERBS[facts['other_verb']]} "
            f"{self.element(f.region, facts['offset'])} on line {facts['other_line']}, and "
            f"{self.who(f.thread)} {_VERBS[facts['verb']]} it on line {f.line}, with no barrier "
            "between them.",
            why,
            cure,
        )

    def barrier(self, f: Finding) -> Words:
        facts, thread = f.facts, self.who(f.thread)
        if f.form == "mask":
            return (
                f"{thread} takes part with the mask {facts['mask']:#x}, which leaves out its own "
                f"lane, {f.thread[1] % WARP}.",
                "a mask has one bit for each lane that takes part. The result is undefined.",
                "use 0xffffffff when the whole warp takes part.",
            )
        parting = f" It went another way on line {facts['parting']}." if facts["parting"] else ""
        if f.form == "warp":
            return (
                f"warp {f.thread[1] // WARP} waits here for {thread}, which its mask names, but "
                f"that thread waits at the barrier on line {facts['other_line']}.{parting}",
                "each waits for the other. A GPU may hang, or carry on with wrong values.",
                "move the call out of the `if`, so that all 32 lanes reach it.",
            )
        ended = f.form == "ended"
        instead = (
            "has already ended" if ended else f"waits at the one on line {facts['other_line']}"
        )
        return (
            f"only {facts['arrived']} of a block's {self.launch.threads} threads reach this "
            f"barrier; {thread} {instead}.{parting}",
            "every thread of a block must reach the same barrier. "
            + (
                "A GPU does not wait for one that has ended, and that thread's share of the work, "
                "such as loading a tile, is never done."
                if ended
                else "Otherwise a GPU may hang, or let threads go on too early."
            ),
            "keep every thread going. Guard its loads and stores, and leave the barrier outside "
            "any `if` or loop whose condition differs between threads.",
        )

    def fragment_lanes(self, f: Finding) -> Words:
        warp = f"warp {f.thread[1] // WARP} of block {spell(f.thread[0], self.launch.grid)}"
        return (
            f"only {f.facts['arrived']} of the 32 lanes of {warp} reach this call.",
            "a fragment is spread over a whole warp. Without all of it, a GPU may hang.",
            "launch blocks of whole warps, and guard the call only with a condition that is the "
            "same for all 32 lanes.",
        )

    def fragment_arguments(self, f: Finding) -> Words:
        return (
            f"{self.who(f.thread)} passes another pointer or leading dimension than the first "
            "lane of its warp.",
            "the 32 lanes move one fragment together, and must agree on where it is.",
            "work out the tile's corner from the warp's number, not from the thread's.",
        )

    def fragment_pointer(self, f: Finding) -> Words:
        if not f.region:
            return self.wild(replace(f, facts={"verb": "read"}))
        offset = f.facts["offset"]
        return (
            f"{self.who(f.thread)} has a fragment start at {self.element(f.region, offset)}, "
            f"which is {(offset + f.region.start) % 32} bytes past a multiple of 32.",
            "load_matrix_sync and store_matrix_sync need an address that is a multiple of 32.",
            "declare a shared tile with __align__(32), and start each fragment a multiple of 32 "
            "bytes into it. Copy any other tile to such a place first.",
        )

    def fragment_stride(self, f: Finding) -> Words:
        return (
            f"{self.who(f.thread)} passes a leading dimension of {f.facts['stride']} bytes.",
            "a fragment's rows, or its columns, must be a multiple of 16 bytes apart.",
            "make the leading dimension a multiple of 8 halves or 4 floats. If the matrix's own "
            "is not, copy the tile to shared memory first.",
        )

    def loop(self, f: Finding) -> Words:
        how = "can never leave this loop: its turns change nothing that its condition depends on"
        if turns := f.facts["turns"]:
            how = f"is still in this loop after {turns:,} turns, far more than its inputs call for"
        return (
            f"{self.who(f.thread)} {how}.",
            "on a GPU the launch would never end, and the notebook would hang.",
            "check that every turn brings the condition closer to false. Look for a counter that "
            "is not advanced, a step that rounds to 0, or an unsigned one tested with `>= 0`.",
        )

    def trap(self, f: Finding) -> Words:
        return (
            f"{self.who(f.thread)} fails an assertion.",
            "on a GPU this stops the launch, and nothing more runs until Python is restarted.",
            "find out why the condition is false for this thread.",
        )

    def fault(self, f: Finding, echoes: list[Finding]) -> Fault:
        by_kind: dict[str, Callable[[Finding], Words]] = {
            "race": self.race,
            "barrier-divergence": self.barrier,
        }
        words = None if f.form.startswith("fragment") else by_kind.get(f.kind)
        what, why, cure = (words or getattr(self, f.form))(f)
        if f.threads > 1 and f.kind not in ("endless-loop", "barrier-divergence"):
            what += f" In all, {f.threads:,} threads do this."
        if f.facts.get("caller") not in (None, 0, f.line):
            what += f" The function was called from line {f.facts['caller']}."
        if echoes:
            what += f" The same mistake shows on {_places(echoes)}."
        quoted = sorted({f.line, *(f.facts.get(key) or f.line for key in _RELATED_LINES)})
        parts = [f"{f.kind} on line {f.line} of {self.launch.program.name}"]
        parts += [f"{line:>5} | {self.code(line)}" for line in quoted]
        paragraphs = (what[0].upper() + what[1:], f"Why it is wrong: {why}", f"Usual cure: {cure}")
        parts += [textwrap.fill(paragraph, 92, break_on_hyphens=False) for paragraph in paragraphs]
        block, thread = f.thread
        return Fault(
            f.kind,
            f.line,
            coordinates(block, self.launch.grid),
            coordinates(thread, self.launch.block),
            "\n".join(parts),
        )


def _lines(finding: Finding) -> set[int]:
    return {finding.line, finding.facts.get("other_line", finding.line)}


def _space(finding: Finding) -> str:
    return finding.region.space if finding.region else ""


def _same_mistake(a: Finding, b: Finding) -> bool:
    if a.kind != b.kind:
        return False
    if (
        _lines(a) & _lines(b)
        or (a.region is not None and a.region is b.region)
        or (a.form == b.form and a.form in ("wild", "fragment_lanes"))
    ):
        return True
    if a.kind == "race":  # one barrier would part both pairs
        return _space(a) == _space(b) and a.facts["barrier_line"] == b.facts["barrier_line"]
    return _space(a) == _space(b) != ""  # one missing guard, or one tile's twin


def _follows_from(effect: Finding, cause: Finding) -> bool:
    if effect.form == "variable":
        return False
    if cause.form == "variable":  # an unset index or pointer leads anywhere
        return effect.kind in ("out-of-bounds", "misaligned") and effect.time > cause.time
    if cause.kind == "barrier-divergence":
        return effect.kind in ("race", "uninitialized-read")
    if cause.kind in ("out-of-bounds", "misaligned") and effect.kind in (
        "race",
        "uninitialized-read",
    ):
        # Threads that should have been kept out also land on their neighbours' elements.
        return effect.region is cause.region or (
            effect.kind == "race" and _space(effect) == _space(cause)
        )
    # A read that comes before the write it was meant to follow finds nothing there.
    return (cause.kind, effect.kind) == ("race", "uninitialized-read") and (
        effect.region is cause.region
        and effect.line == cause.facts["other_line"]
        and cause.facts["verb"] == "write"
        and effect.line != cause.line
    )


def diagnose(findings: list[Finding], launch: Launch) -> list[tuple[Fault, Finding]]:
    """One fault for each mistake, in the order in which they were made."""
    groups: list[list[Finding]] = []
    # A loop is known to be endless only long after it has run off the end of its arrays.
    loops = [each for each in findings if each.kind == "endless-loop"]
    for loop, other in itertools.product(loops, findings):
        if other.kind == "out-of-bounds" and other.line in loop.facts["lines"]:
            loop.time = min(loop.time, other.time - 1)
    for finding in sorted(findings, key=lambda each: each.time):
        if any(_follows_from(finding, cause) for cause in findings):
            continue
        for group in groups:
            if any(_same_mistake(finding, member) for member in group):
                group.append(finding)
                break
        else:
            groups.append([finding])
    writer = Writer(launch)
    return [(writer.fault(group[0], group[1:]), group[0]) for group in groups]
