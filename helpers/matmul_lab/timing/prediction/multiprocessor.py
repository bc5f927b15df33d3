"""The demands on what each multiprocessor has to itself: issue slots, pipes, and L1."""

import math
import re
import statistics
from collections.abc import Iterator, Mapping

from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Pipe, Role
from ...devices.simulator.analyses.counts.counting import SECTOR
from ...devices.simulator.analyses.sampling.requests import LINE, Requests
from ...devices.simulator.analyses.sampling.tally import Stream
from ...results.predictions import Resource
from ...runtime.rates import Rates
from ...runtime.specs import WARP, WARPGROUP
from . import caches
from .asynchronous import COPIES
from .case import Case, Usage, Use, longest

_SPILT_IN_THE_LOOP = 0.5  # the share of the spills; the rest come before it and after
_FEW_LINES = 1.5  # for each table of tags. So few are neighbours, which never share one.
_FILLS_IN_THE_WAY = 0.5  # the share of L1's fills that hold up a load or a store
_WORD = 4  # bytes
_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")  # of a tensor core's product
_INPUT_BITS = {"tf32": 32, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8}
_WARPGROUP_FLOPS = (
    3700  # a cycle: 4,096 by design, less what the clock then loses to the power limit
)


def _pipe_uses(case: Case, per_cycle: Mapping[Pipe, float]) -> Iterator[Use]:
    for instruction, runs in case.instructions():
        for pipe, count in case.sample.costs[instruction].items():
            if pipe in per_cycle:
                issued = runs * count
                yield case.on_multiprocessor(instruction, issued, issued / per_cycle[pipe])


def _tensor_rate(instruction: Instruction, case: Case) -> float:
    """Operations a cycle. Only halves are measured: the other types follow NVIDIA's ratios."""
    if "f64" in instruction.mods:  # twice the rate of its ordinary multiply-adds
        return 2 * case.rates.float64_per_cycle * 2 * WARP
    bits = next((_INPUT_BITS[mod] for mod in instruction.mods if mod in _INPUT_BITS), 16)
    is_warpgroups = instruction.role is Role.ASYNC_PRODUCT
    return (
        (_WARPGROUP_FLOPS if is_warpgroups else case.rates.tensor_flops_per_cycle / case.clock)
        * 16
        / bits
    )


def _tensor_uses(case: Case) -> Iterator[Use]:
    for instruction, runs in case.instructions():
        if Pipe.TENSOR in case.sample.costs[instruction]:
            shape = next(filter(None, map(_SHAPE.fullmatch, instruction.mods)))
            work = runs * 2 * math.prod(map(int, shape.groups()))
            if instruction.role is Role.ASYNC_PRODUCT:
                work *= WARP / WARPGROUP
            cycles = work / _tensor_rate(instruction, case)
            yield case.on_multiprocessor(instruction, work, cycles)


def arithmetic(case: Case) -> Iterator[Usage]:
    def pipes(resource: Resource, per_cycle: Mapping[Pipe, float]) -> Usage:
        return Usage(resource, "warp instructions", _pipe_uses(case, per_cycle))

    rates = case.rates
    yield pipes(Resource.ISSUE, dict.fromkeys(Pipe, rates.float32_per_cycle))
    floats = {Pipe.FLOAT32: rates.float32_per_cycle, Pipe.HALF: rates.half2_per_cycle}
    yield pipes(Resource.FLOAT32, floats)
    logic, products = rates.integer_per_cycle, rates.integer_multiply_per_cycle
    either = dict.fromkeys((Pipe.INTEGER, Pipe.MULTIPLY, Pipe.SUM), logic + products)
    ways = {Pipe.INTEGER: logic}, {Pipe.MULTIPLY: products}, either
    yield longest(pipes(Resource.INTEGER, per_cycle) for per_cycle in ways)
    yield pipes(Resource.FLOAT64, {Pipe.FLOAT64: rates.float64_per_cycle})
    yield pipes(Resource.SPECIAL, {Pipe.SPECIAL: rates.special_per_cycle})
    yield Usage(Resource.TENSOR, "flops", _tensor_uses(case))


def _tag_cycles(counts: Requests, rates: Rates) -> float:
    """L1 looks up several lines at once, in tables among which the lines fall as if at random.

    The fullest table sets the time, and it is about one standard deviation above the average.
    """
    average = counts.lines / counts.requests / rates.l1_lines_per_cycle
    return counts.requests * (average + math.sqrt(average) * (average > _FEW_LINES))


def _shared_atomic_cycles(stream: Stream, counts: Requests, rates: Rates) -> float:
    """Between the time of a warp with no conflict and that of a warp with one address."""
    least, most = rates.shared_int_atomic_cycles, rates.shared_int_atomic_same_address_cycles
    if "f" in stream.instruction.mods[-1]:
        least = rates.shared_float_atomic_cycles
        most = rates.shared_float_atomic_same_address_cycles
    conflicts = counts.wavefronts - counts.requests
    return counts.requests * least + conflicts * (most - least) / (WARP - 1)


def _l1_cycles(stream: Stream, counts: Requests, rates: Rates) -> float:
    """L1 and shared memory are one unit, which delivers a word from each bank at a time."""
    cycles = counts.wavefronts / rates.shared_wavefronts_per_cycle
    if stream.region.space == "global":
        if stream.instruction.role in COPIES:  # it crosses the banks once, to be stored
            return counts.lines / rates.l1_lines_per_cycle
        return max(
            cycles, _tag_cycles(counts, rates), counts.requests / rates.l1_requests_per_cycle
        )
    return _shared_atomic_cycles(stream, counts, rates) if stream.kind == "atomic" else cycles


def _fills(case: Case) -> Iterator[Use]:
    """What a load brings from L2 is written into the banks, before it is read out of them."""
    for traffic in case.traffic:
        for stream, new in traffic.footprint.new_sectors.items():
            if stream.kind == "read" and stream.instruction.role not in COPIES:
                wavefronts = new * traffic.past_l1 * SECTOR / LINE * _FILLS_IN_THE_WAY
                yield case.on_multiprocessor(stream.instruction, wavefronts, wavefronts)


def l1(case: Case) -> Usage:
    uses = [
        case.on_multiprocessor(
            stream.instruction, counts.wavefronts, _l1_cycles(stream, counts, case.rates)
        )
        for stream, counts in case.sample.requests.items()
        if stream.region.space != "local"
    ]
    uses += _fills(case)
    uses += _pipe_uses(case, {Pipe.SHUFFLE: case.rates.shuffle_per_cycle})
    return Usage(Resource.L1, "wavefronts", uses)


def _local_accesses(case: Case) -> Iterator[tuple[Instruction, float, bool]]:
    """An instruction, its wavefronts of local memory for one block, and whether they are stores."""
    for stream, counts in case.sample.requests.items():
        if stream.region.space == "local":
            yield stream.instruction, counts.wavefronts, stream.kind != "read"
    # The assembler says how much it spills, but not where. That is where the most work is done.
    runs = case.sample.runs
    hottest = max(runs, key=lambda block: runs[block] * len(block.body))
    line = statistics.mode(instruction.line for instruction in hottest.instructions)
    there = next(i for i in hottest.instructions if i.line == line)
    words = case.schedule.resources.spill_bytes / _WORD * _SPILT_IN_THE_LOOP
    yield from ((there, runs[hottest] * words, is_store) for is_store in (False, True))


def spills(case: Case) -> Usage:
    """Local memory is served by L1, but every store is written through to L2."""
    schedule, accesses = case.schedule, list(_local_accesses(case))
    held = schedule.resident * schedule.launch.threads * schedule.resources.local_bytes
    stored = LINE / case.rates.l2_write_gb_per_s
    loaded = LINE / case.rates.l2_read_gb_per_s * caches.l1_misses(held, schedule)
    in_l1 = (case.on_multiprocessor(i, n, n) for i, n, _ in accesses)
    in_l2 = (case.on_gpu(i, n, n * (stored if is_store else loaded)) for i, n, is_store in accesses)
    return longest(Usage(Resource.SPILLS, "wavefronts", uses) for uses in (in_l1, in_l2))
