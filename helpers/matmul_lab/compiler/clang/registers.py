"""Estimate the registers that NVIDIA's assembler would give a kernel, from its PTX.

A value needs a register from where it is made until its last use. We find the most that are live
at once, leaving out those that are alike for a whole block, which a GPU keeps elsewhere.
"""

import math
import re
from dataclasses import dataclass, field

_MOST = 255  # of a thread
_OF_A_MULTIPROCESSOR = 65536
_UNIT = 8  # a thread's registers come in multiples of this
_WORD = 4  # bytes
# Fitted to the assembler's reports on the course's kernels.
_OVERHEAD = 8  # the stack pointer, and what single instructions need for a moment
_WITH_LOOP = 32  # the assembler uses this many to load early, since they cost no occupancy
_SQUEEZE = 1.15  # it can fit this many times its limit, by working some values out again
_SPILLS_EACH = 5  # past that, it stores this many words for each one too many

_STATEMENT = re.compile(r"^\s*(?:([\w$]+):$|(@\S+\s+)?([a-z][\w.:]*)\s*([^;]*);)", re.M)
_REGISTER = re.compile(r"%(?:r|rs|rd|f|fd)\d+")
_NO_RESULT = ("st.", "red.", "bra", "bar.sync", "bar.warp", "cp.", "wmma.store", "call")
_VARYING = re.compile(r"%tid|%lane|^(?:ld\.(?!param|const)|atom|shfl|vote|wmma|mma|ldmatrix)")


@dataclass
class _Step:
    writes: set[str]
    reads: set[str]
    is_varying: bool = False  # whatever it reads
    onward: list[int] = field(default_factory=list)


def _steps(body: str) -> list[_Step]:
    statements = _STATEMENT.findall(body)
    labels = {label: number for number, (label, *_) in enumerate(statements) if label}
    steps = []
    for number, (_, guard, name, operands) in enumerate(statements):
        first = "" if name.startswith(_NO_RESULT) else re.findall(r"\{[^}]*\}|[^,]*", operands)[0]
        writes, reads = (set(_REGISTER.findall(part)) for part in (first, operands[len(first) :]))
        step = _Step(writes, reads, bool(_VARYING.search(f"{name} {operands}")))
        if name.startswith("bra") and operands in labels:
            step.onward.append(labels[operands])
        if (guard or not name.startswith(("bra", "ret", "exit"))) and number + 1 < len(statements):
            step.onward.append(number + 1)
        steps.append(step)
    return steps


def _varying(steps: list[_Step]) -> set[str]:
    """The registers that may differ between the threads of a block."""
    found: set[str] = set()
    before = -1
    while before != len(found):
        before = len(found)
        for step in steps:
            if step.is_varying or not found.isdisjoint(step.reads):
                found |= step.writes
    return found


def _most_live(steps: list[_Step]) -> int:
    """In words. A set of registers is a number with a bit for each word."""
    bits = {
        name: (3 if "d" in name else 1) << 2 * number for number, name in enumerate(_varying(steps))
    }
    masks = [[sum(bits.get(n, 0) for n in names) for names in (s.writes, s.reads)] for s in steps]
    live, before = [0] * len(steps), None
    while live != before:
        before = list(live)
        for number in reversed(range(len(steps))):
            after = 0
            for onward in steps[number].onward:
                after |= live[onward]
            live[number] = after & ~masks[number][0] | masks[number][1]
    return max(map(int.bit_count, live), default=0)


def _limit(heading: str) -> int:
    """What `__launch_bounds__` leaves for a thread."""
    threads, blocks = (
        re.search(rf"\.{name} ([\d, ]+)", heading) for name in ("maxntid", "minnctapersm")
    )
    if not threads:
        return _MOST
    resident = math.prod(map(int, threads[1].split(","))) * (int(blocks[1]) if blocks else 1)
    allowed = _OF_A_MULTIPROCESSOR // resident // _UNIT * _UNIT
    return min(allowed, _MOST) if allowed >= _WITH_LOOP else _MOST  # else it is ignored


def estimate(heading: str, body: str) -> tuple[int, int]:
    """A thread's registers, and the bytes that it spills."""
    steps = _steps(body)
    has_loop = any(onward <= number for number, step in enumerate(steps) for onward in step.onward)
    wanted, limit = max(_most_live(steps) + _OVERHEAD, _WITH_LOOP * has_loop), _limit(heading)
    return min(wanted, limit), _WORD * _SPILLS_EACH * max(wanted - round(limit * _SQUEEZE), 0)
