"""What a calibration holds."""

from dataclasses import dataclass, field, fields
from typing import Any

from .specs import GpuSpec


def _rate(what: str, unit: str) -> Any:
    return field(metadata={"what": what, "unit": unit})


_INSTRUCTIONS = "warp instructions a cycle"


@dataclass(frozen=True)
class Rates:
    """A rate by the cycle is one multiprocessor's. One by the second or the ns is the GPU's."""

    clock_ghz: float = _rate("Clock, under load", "GHz")

    float32_per_cycle: float = _rate("float32 multiply-add (the issue rate)", _INSTRUCTIONS)
    integer_per_cycle: float = _rate("Integer add or logic", _INSTRUCTIONS)
    integer_multiply_per_cycle: float = _rate("Integer multiply-add", _INSTRUCTIONS)
    float64_per_cycle: float = _rate("float64 multiply-add", _INSTRUCTIONS)
    half2_per_cycle: float = _rate("half2 multiply-add", _INSTRUCTIONS)
    special_per_cycle: float = _rate("Special function", _INSTRUCTIONS)
    float_to_int_per_cycle: float = _rate("float32 to int", _INSTRUCTIONS)
    int_to_float_per_cycle: float = _rate("int to float32", _INSTRUCTIONS)
    float64_conversion_per_cycle: float = _rate("float32 to or from float64", _INSTRUCTIONS)
    shuffle_per_cycle: float = _rate("Shuffle", _INSTRUCTIONS)
    tensor_flops_per_cycle: float = _rate("Tensor cores, through WMMA", "flops a cycle")

    shared_wavefronts_per_cycle: float = _rate("Shared loads", "wavefronts a cycle")
    shared_broadcasts_per_cycle: float = _rate("Shared loads, 16 bytes to all", _INSTRUCTIONS)
    l1_requests_per_cycle: float = _rate("L1 hits, coalesced", "requests a cycle")
    l1_lines_per_cycle: float = _rate("L1 hits, a line for each lane", "lines a cycle")

    l2_read_gb_per_s: float = _rate("L2 reads", "GB/s")
    l2_scattered_sectors_per_ns: float = _rate("L2 reads, a line for each lane", "sectors a ns")
    l2_bytes_per_cycle: float = _rate("L2 reads, by one SM", "bytes a cycle")
    l2_write_gb_per_s: float = _rate("L2 writes of whole sectors", "GB/s")
    l2_partial_stores_per_ns: float = _rate("L2 writes of part of a sector", "sectors a ns")
    dram_partial_stores_per_ns: float = _rate("DRAM writes of part of a sector", "sectors a ns")
    dram_read_gb_per_s: float = _rate("DRAM reads", "GB/s")
    dram_copy_gb_per_s: float = _rate("DRAM copies, read plus written", "GB/s")
    dram_random_sectors_per_ns: float = _rate("DRAM reads, at random", "sectors a ns")

    atomic_same_address_ns: float = _rate("Global float atomics, one address", "ns a lane")
    int_atomic_same_address_ns: float = _rate("Global int atomics, one address", "ns a lane")
    atomic_sectors_per_ns: float = _rate("Global float atomics, coalesced", "sectors a ns")
    atomic_scattered_per_ns: float = _rate("Global float atomics, scattered", "lanes a ns")
    shared_int_atomic_cycles: float = _rate("Shared int atomics, no conflict", "cycles a warp")
    shared_int_atomic_same_address_cycles: float = _rate(
        "Shared int atomics, one address", "cycles a warp"
    )
    shared_increment_same_address_cycles: float = _rate(
        "Shared int atomics that add 1, one address", "cycles a warp"
    )
    shared_float_atomic_cycles: float = _rate("Shared float atomics, no conflict", "cycles a warp")
    shared_float_atomic_same_address_cycles: float = _rate(
        "Shared float atomics, one address", "cycles a warp"
    )

    blocks_per_ns: float = _rate("Starting blocks of one warp", "blocks a ns")
    warps_per_ns: float = _rate("Starting blocks of 32 warps", "warps a ns")
    launch_us: float = _rate("An empty launch", "µs")

    float32_latency_cycles: float = _rate("Latency of a float32 multiply-add", "cycles")
    float64_latency_cycles: float = _rate("Latency of a float64 multiply-add", "cycles")
    special_latency_cycles: float = _rate("Latency of a special function", "cycles")
    shuffle_latency_cycles: float = _rate("Latency of a shuffle", "cycles")
    tensor_latency_cycles: float = _rate("Latency of a WMMA product", "cycles")
    barrier_latency_cycles: float = _rate("Latency of a barrier of 8 warps", "cycles")
    # Each of these includes the one instruction that turns an index into an address.
    shared_latency_cycles: float = _rate("Latency of a shared load", "cycles")
    l1_latency_cycles: float = _rate("Latency of an L1 hit", "cycles")
    l2_latency_cycles: float = _rate("Latency of an L2 hit", "cycles")
    dram_latency_cycles: float = _rate("Latency of DRAM", "cycles")


@dataclass(frozen=True)
class Calibration:
    """One GPU's rates, as `matmul-lab calibrate` measured them."""

    gpu: str  # the name that the driver gives it
    date: str
    spec: GpuSpec
    rates: Rates


_LABELS = {rate.name: rate.metadata for rate in fields(Rates)}


def table_row(name: str, value: float) -> str:
    """One of the rates, as a line of a table."""
    return f"{_LABELS[name]['what']:44}{value:10,.2f} {_LABELS[name]['unit']}"
