"""Name the costs that a kernel's source does not show."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...display.numerals import counted
from ...results.predictions import Demand, Resource
from ...runtime.specs import WARP
from . import memory_system
from .case import Case

_NOTICEABLE = 0.25  # a resource's time, as a share of the limit's
_SMALL_BLOCK = 4 * WARP  # threads
_CONTENDED = 4  # wavefronts for each atomic request to shared memory

Demands = Mapping[Resource, Demand]  # the longest first


def _line(demand: Demand) -> str:
    lines = demand.lines
    return f"Line {max(lines, key=lines.__getitem__)}" if lines else "The kernel"


def _is_noticeable(demand: Demand, demands: Demands) -> bool:
    return demand.seconds > _NOTICEABLE * next(iter(demands.values())).seconds


def _doubles(case: Case, demands: Demands) -> Iterator[str]:
    launch = case.schedule.launch
    has_doubles = any(pointer.buffer.dtype == np.float64 for pointer in launch.pointers())
    if Resource.FLOAT64 in demands and not has_doubles:
        zero = "float32(0)" if launch.program.language == "numba" else "0.0f"
        yield (
            f"{_line(demands[Resource.FLOAT64])} computes in float64, though none of the arrays "
            "holds it, and pays for the conversions too. The usual cause is a constant such as "
            f"0.0: write {zero}."
        )


def _spills(case: Case, demands: Demands) -> Iterator[str]:
    resources = case.schedule.resources
    if resources.spill_bytes:
        yield (
            f"The kernel needs more than the {resources.registers} registers that a thread can "
            f"have here, and spills {resources.spill_bytes:,} bytes a thread to local memory. Keep "
            "fewer values in each thread, or use smaller blocks."
        )
    elif Resource.SPILLS in demands:
        yield (
            f"{_line(demands[Resource.SPILLS])} uses an array that lives in local memory, not in "
            "registers, because an index is not known at compile time. Give its loops constant "
            "bounds."
        )


def _blocks(case: Case, demands: Demands) -> Iterator[str]:
    schedule = case.schedule
    threads, blocks, spec = schedule.launch.threads, schedule.blocks, schedule.spec
    if (idle := spec.multiprocessors - blocks) > 0:
        yield (
            f"There are too few blocks: {blocks:,} for {spec.multiprocessors} SMs, so "
            f"{idle} of those {'has' if idle == 1 else 'have'} no work. Cut it into more blocks."
        )
    elif threads < _SMALL_BLOCK:
        reasons = {
            f"each still takes {schedule.warps * WARP} lanes": threads % WARP,
            f"an SM holds only {spec.blocks} of them": schedule.warps * spec.blocks < spec.warps,
            "each takes time to start": _is_noticeable(demands[Resource.BLOCK_STARTS], demands),
        }
        if costs := [reason for reason, applies in reasons.items() if applies]:
            yield (
                f"Blocks of {counted(threads, 'thread')} are tiny: "
                f"{', and '.join(costs)}. Use {_SMALL_BLOCK} threads or more, in whole warps."
            )


def _contention(case: Case, demands: Demands) -> Iterator[str]:
    queue = memory_system.queue(case).demand()
    places = [_line(queue)] if _is_noticeable(queue, demands) else []
    places += [
        f"Line {stream.line}"
        for stream, counts in case.sample.requests.items()
        if (stream.kind, stream.region.space) == ("atomic", "shared")
        and counts.wavefronts > _CONTENDED * counts.requests
        and _is_noticeable(demands[Resource.L1], demands)
    ]
    for place in places[:1]:
        yield (
            f"{place} has contended atomics: updates of the same few addresses wait in a queue. "
            "Add up within a warp or a block first, and let one thread update the total."
        )


def hidden_costs(case: Case, demands: Sequence[Demand]) -> Iterator[str]:
    """Each is a sentence or two, with its cure."""
    by_resource = {demand.resource: demand for demand in demands}
    for find in (_doubles, _spills, _blocks, _contention):
        yield from find(case, by_resource)
