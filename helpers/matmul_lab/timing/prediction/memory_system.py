"""The demands on what the whole GPU shares: L2, DRAM, and the units that carry out atomics."""

from collections.abc import Iterator

from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Role
from ...devices.simulator.analyses.counts.counting import SECTOR
from ...devices.simulator.analyses.sampling.footprints import BURST
from ...results.predictions import Resource
from .caches import Traffic
from .case import NANOSECOND, Case, Usage, Use, longest

# Neighbouring blocks run on a pair of multiprocessors, whose requests for the same line are joined.
_PAIR = 2


def _l2_use(case: Case, access: Instruction, sectors: float, nanoseconds: float) -> Use:
    """With few blocks, the link from each multiprocessor is narrower than L2 itself."""
    size = sectors * SECTOR
    link = case.on_multiprocessor(access, size, size / case.rates.l2_bytes_per_cycle)
    return max(case.on_gpu(access, size, nanoseconds), link, key=lambda use: use.seconds)


def _l2_reads(case: Case, traffic: Traffic) -> Iterator[Use]:
    """A load reaches L2 if L1 lacks its sectors, or if it goes past L1, as most copies do."""
    rates, requests, footprint = case.rates, case.sample.requests, traffic.footprint
    parts = {s.instruction: n.lines for s, n in requests.items() if s.region.space == "shared"}
    by_lines = footprint.lines_a_sector / rates.l2_scattered_sectors_per_ns
    each = max(SECTOR / rates.l2_read_gb_per_s, by_lines)
    each *= 1 - footprint.overlaps[0] / _PAIR * (case.sample.axes[0] > 1)
    for stream, new in footprint.new_sectors.items():
        access, counts = stream.instruction, requests[stream]
        skips_l1 = access.role is Role.BULK_COPY or "cg" in access.mods
        sectors = counts.sectors if skips_l1 else new * traffic.past_l1
        # Nsight Compute counts two more requests wherever a line of shared memory cuts a copy.
        asked = 2 * parts[access] - counts.lines if access in parts else 0
        nanoseconds = max(sectors * each, asked / rates.l2_scattered_sectors_per_ns)
        yield _l2_use(case, access, sectors, nanoseconds)


def _l2_uses(case: Case) -> Iterator[Use]:
    """Stores always reach L2."""
    rates = case.rates
    for traffic in case.traffic:
        if not traffic.footprint.is_written:
            yield from _l2_reads(case, traffic)
    for stream, counts in case.sample.requests.items():
        if stream.kind == "write" and stream.region.space == "global":
            whole = counts.sectors * SECTOR / rates.l2_write_gb_per_s
            ragged = counts.ragged_lines / rates.l2_partial_stores_per_ns
            yield _l2_use(case, stream.instruction, counts.sectors, max(whole, ragged))


def l2(case: Case) -> Usage:
    return Usage(Resource.L2, "bytes", _l2_uses(case))


def _must_be_read_first(case: Case, traffic: Traffic) -> bool:
    """Whether the stores fill so little of what they touch that the rest must be fetched."""
    footprint, sample = traffic.footprint, case.sample
    if any(f.region is footprint.region and not f.is_written for f in sample.footprints):
        return False  # the kernel's loads fetch it anyway
    stored = case.schedule.blocks * sum(sample.requests[s].bytes for s in footprint.new_sectors)
    return stored < min(traffic.dram_bytes, footprint.region.size) / 2


def _nanoseconds_a_byte(case: Case, traffic: Traffic) -> float:
    rates, is_written = case.rates, traffic.footprint.is_written
    if traffic.is_scattered:
        bursts = (
            rates.dram_partial_stores_per_ns if is_written else rates.dram_random_sectors_per_ns
        )
        return 1 / (bursts * BURST)
    reading, copying = 1 / rates.dram_read_gb_per_s, 2 / rates.dram_copy_gb_per_s
    if not is_written:
        return reading
    return copying if _must_be_read_first(case, traffic) else copying - reading


def _dram_uses(case: Case) -> Iterator[Use]:
    for traffic in case.traffic:
        sectors, each = traffic.footprint.new_sectors, _nanoseconds_a_byte(case, traffic)
        for stream, new in sectors.items():
            moved = traffic.dram_bytes * new / sum(sectors.values())
            yield Use(stream.instruction, moved, moved * each * NANOSECOND)


def dram(case: Case) -> Usage:
    return Usage(Resource.DRAM, "bytes", _dram_uses(case))


def queue(case: Case) -> Usage:
    """Atomics on one small stretch of memory wait for each other, in its slice of L2."""
    rates, uses = case.rates, []
    for stream, steps in case.sample.contention.items():
        is_float = "f" in stream.instruction.mods[-1]
        each = rates.atomic_same_address_ns if is_float else rates.int_atomic_same_address_ns
        uses.append(Use(stream.instruction, steps, steps * each * NANOSECOND))
    return Usage(Resource.ATOMICS, "updates in one queue", uses)


def atomics(case: Case) -> Usage:
    rates, uses = case.rates, []
    for stream in case.sample.contention:
        counts = case.sample.requests[stream]
        together = counts.sectors / rates.atomic_sectors_per_ns
        apart = counts.lines / rates.atomic_scattered_per_ns
        uses.append(case.on_gpu(stream.instruction, counts.requests, max(together, apart)))
    return longest((Usage(Resource.ATOMICS, "requests", uses), queue(case)))
