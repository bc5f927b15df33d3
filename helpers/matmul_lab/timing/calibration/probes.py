"""How each rate is measured: which kernel of `probes.cu`, launched how, and what it then does."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...launch.arrays import zeros
from ...launch.kernel import cdiv, compile, module_of, trusted
from ...runtime.specs import WARP, GpuSpec

SOURCE = Path(__file__).with_name("probes.cu")
FAR_BYTES = 1 << 30  # far more than any L2 holds
_THREADS = 256
_SECTOR, _WORD, _WIDE = 32, 4, 16  # bytes
_PRODUCT_FLOPS = 2 * 16**3
# Strides, in words. The first two move on by a line and a little: to another bank, or another
# sector. The last is a large odd number of sectors, which visits them all in a jumbled order.
_NEXT_BANK, _NEXT_SECTOR, _JUMBLED = 33, 40, 8 * 2654435761 % 2**32
_HOP = 33 * 32  # words from one load of a chain to the next: an odd number of lines
_L1_WORDS, _L2_CHAIN_WORDS = 1 << 10, 1 << 16  # the lengths of the chains that stay in a cache


class Unit(enum.Enum):
    """How a rate relates things done to the time that they take."""

    PER_CYCLE = enum.auto()
    PER_NS = enum.auto()  # for bytes, this is GB/s
    CYCLES = enum.auto()
    NS = enum.auto()


@dataclass(frozen=True)
class Probe:
    """`launch(n)` does `n * amount` of something. `prepare` comes once, before any launch."""

    launch: Callable[[int], None]
    amount: float
    unit: Unit
    prepare: Callable[[], None] = lambda: None


class Probes:
    """The kernels and their arrays, on the device in use."""

    def __init__(self, spec: GpuSpec, far_bytes: int = FAR_BYTES) -> None:
        kernels = compile(SOURCE.read_text(encoding="utf-8"))
        self.kernels = {name: trusted(kernel) for name, kernel in kernels.items()}
        names = ("STEPS", "LOADS", "ACCESSES", "PRODUCTS")
        constants = module_of(self.kernels["nothing"]).constants(names)
        self.steps, self.loads, self.accesses, self.products = (constants[name] for name in names)
        self.spec, self.far = spec, far_bytes
        # A large L2 is in halves, each of which may keep a copy of a line, so leave room to spare.
        self.near = 1 << (spec.l2_bytes // 4).bit_length() - 1
        self.floats, self.out = zeros(far_bytes // _WORD), zeros(1)
        self.ints = zeros(1, np.int32)
        self.links = zeros(far_bytes // _WORD, np.uint32)

    def _everywhere(self, name: str, per_warp: float, unit: Unit, argument: float = 0.5) -> Probe:
        """As many warps as fit on every multiprocessor. The amount is that of one of them."""
        blocks = self.spec.warps * WARP // _THREADS
        launch = self.kernels[name][blocks * self.spec.multiprocessors, _THREADS]
        arrays = (self.floats, self.out) if name == "l1_loads" else (self.out,)
        amount = per_warp * blocks * _THREADS / WARP
        return Probe(lambda turns: launch(*arrays, turns, argument), amount, unit)

    def _pipe(self, name: str, per_step: int = 1) -> Probe:
        return self._everywhere(name, per_step * self.steps, Unit.PER_CYCLE)

    def _shared_atomics(self, name: str, stride: int) -> Probe:
        return self._everywhere(name, self.accesses, Unit.CYCLES, stride)

    def _chain(self, name: str, steps: int, warps: int = 1) -> Probe:
        launch = self.kernels[name][1, warps * WARP]
        return Probe(lambda turns: launch(self.out, turns, 0.5), steps, Unit.CYCLES)

    def _stream(self, name: str, span: int) -> Probe:
        """Coalesced accesses of 16 bytes a lane, over `span` bytes. The amount is in bytes."""
        kernel, arguments = self.kernels[name], (self.floats, self.out, 1, 1, span // _WIDE)
        amount = _THREADS * self.accesses * _WIDE
        return Probe(lambda blocks: kernel[blocks, _THREADS](*arguments), amount, Unit.PER_NS)

    def _strided(
        self, name: str, span: int, stride: int, per_lane: float = 1, unit: Unit = Unit.PER_NS
    ) -> Probe:
        """Accesses of one word a lane, `stride` words apart, over `span` bytes."""
        data = self.ints if name == "add_ints" else self.floats
        kernel, arguments = self.kernels[name], (data, self.out, 1, stride, span // _WORD)
        amount = _THREADS * self.accesses * per_lane
        return Probe(lambda blocks: kernel[blocks, _THREADS](*arguments), amount, unit)

    def _one_reader(self) -> Probe:
        launch, length = self.kernels["read_wide"][1, 1024], self.near // _WIDE
        amount = 1024 * self.accesses * _WIDE
        return Probe(lambda n: launch(self.floats, self.out, n, 1, length), amount, Unit.PER_CYCLE)

    def _copy(self) -> Probe:
        kernel, arguments = self.kernels["copy_half"], (self.floats, self.far // _WIDE // 2)
        return Probe(lambda n: kernel[n, _THREADS](*arguments), 2 * _THREADS * _WIDE, Unit.PER_NS)

    def _starts(self, warps: int) -> Probe:
        return Probe(lambda n: self.kernels["nothing"][n, warps * WARP](), warps, Unit.PER_NS)

    def _chase(self, name: str, words: int) -> Probe:
        launch, place = self.kernels[name][1, 1], zeros(1, np.uint32)

        def prepare() -> None:
            self.kernels["link"][cdiv(words, _THREADS), _THREADS](self.links, _HOP, words)

        return Probe(lambda n: launch(self.links, place, n), self.loads, Unit.CYCLES, prepare)

    def clock(self) -> Probe:
        """Its amount is in cycles. All its blocks fit at once, even at half the most warps."""
        launch = self.kernels["busy"][self.spec.multiprocessors, 16 * WARP]
        return Probe(lambda n: launch(self.out, 1000 * n, 0.5), 1000, Unit.PER_NS)

    def by_rate(self) -> dict[str, Probe]:
        """A probe for every field of `Rates` but the clock and the launch."""
        near, far, per_cycle = self.near, self.far, Unit.PER_CYCLE
        everywhere, strided, atomics = self._everywhere, self._strided, self._shared_atomics
        flops, loads = self.products * _PRODUCT_FLOPS, self.loads
        return {
            "float32_per_cycle": self._pipe("float32_fma"),
            "integer_per_cycle": self._pipe("integer_logic"),
            "integer_multiply_per_cycle": self._pipe("integer_multiply"),
            "float64_per_cycle": self._pipe("float64_fma"),
            "half2_per_cycle": self._pipe("half2_fma"),
            "special_per_cycle": self._pipe("special_function"),
            "float_to_int_per_cycle": self._pipe("float_to_int"),
            "int_to_float_per_cycle": self._pipe("int_to_float"),
            "float64_conversion_per_cycle": self._pipe("float64_conversion", per_step=2),
            "shuffle_per_cycle": self._pipe("shuffle"),
            "tensor_flops_per_cycle": everywhere("tensor_products", flops, per_cycle),
            "shared_wavefronts_per_cycle": everywhere("shared_loads", loads, per_cycle),
            "shared_broadcasts_per_cycle": everywhere("shared_broadcasts", loads, per_cycle),
            "l1_requests_per_cycle": everywhere("l1_loads", loads, per_cycle, 1),
            "l1_lines_per_cycle": everywhere("l1_loads", loads * WARP, per_cycle, _NEXT_BANK),
            "l2_read_gb_per_s": self._stream("read_wide", near),
            "l2_scattered_sectors_per_ns": strided("read_floats", near, _NEXT_SECTOR),
            "l2_bytes_per_cycle": self._one_reader(),
            "l2_write_gb_per_s": self._stream("write_wide", near),
            "l2_partial_stores_per_ns": strided("write_floats", near, _NEXT_SECTOR),
            "dram_partial_stores_per_ns": strided("write_floats", far, _NEXT_SECTOR),
            "dram_read_gb_per_s": self._stream("read_wide", far),
            "dram_copy_gb_per_s": self._copy(),
            "dram_random_sectors_per_ns": strided("read_floats", far, _JUMBLED),
            "atomic_same_address_ns": strided("add_floats", _WORD, 0, unit=Unit.NS),
            "int_atomic_same_address_ns": strided("add_ints", _WORD, 0, unit=Unit.NS),
            "atomic_sectors_per_ns": strided("add_floats", near, 1, _WORD / _SECTOR),
            "atomic_scattered_per_ns": strided("add_floats", near, _JUMBLED),
            "shared_int_atomic_cycles": atomics("shared_int_atomics", 1),
            "shared_int_atomic_same_address_cycles": atomics("shared_int_atomics", 0),
            "shared_increment_same_address_cycles": atomics("shared_increments", 0),
            "shared_float_atomic_cycles": atomics("shared_float_atomics", 1),
            "shared_float_atomic_same_address_cycles": atomics("shared_float_atomics", 0),
            "blocks_per_ns": self._starts(warps=1),
            "warps_per_ns": self._starts(warps=32),
            "float32_latency_cycles": self._chain("float32_chain", self.steps),
            "float64_latency_cycles": self._chain("float64_chain", self.steps),
            "special_latency_cycles": self._chain("special_chain", self.steps),
            "shuffle_latency_cycles": self._chain("shuffle_chain", self.steps),
            "tensor_latency_cycles": self._chain("tensor_chain", self.products),
            "barrier_latency_cycles": self._chain("barriers", self.steps, warps=8),
            "shared_latency_cycles": self._chase("chase_in_shared", _L1_WORDS),
            "l1_latency_cycles": self._chase("chase_in_l1", _L1_WORDS),
            "l2_latency_cycles": self._chase("chase_past_l1", _L2_CHAIN_WORDS),
            "dram_latency_cycles": self._chase("chase_past_l1", far // _WORD),
        }
