"""What the choice of a kernel needs to know of a GPU: from its calibration, or from its driver."""

import functools
from dataclasses import dataclass, replace

from ..devices.gpu import Gpu
from ..devices.simulator import SIMULATOR
from ..launch import devices
from ..runtime import calibrations
from ..runtime.rates import Calibration
from ..runtime.specs import H100, WARP, GpuSpec

# The driver's numbers for some attributes.
_CLOCK_KHZ, _MEMORY_CLOCK_KHZ, _BUS_BITS, _FLOATS_A_DOUBLE = 13, 36, 37, 87
# Multiply-adds of one multiprocessor in a cycle, by architecture, from NVIDIA's data sheets.
_FLOAT32, _USUAL_FLOAT32, _INT32 = {75: 64, 80: 64}, 128, 64
_TENSOR, _USUAL_TENSOR = {75: 512, 80: 1024, 90: 1280, 100: 1280}, 256  # by mma.sync
_USABLE_BANDWIDTH = 0.9  # of DRAM's nominal one


@dataclass(frozen=True)
class Speeds:
    """Arithmetic is in multiply-adds of one multiprocessor in a cycle."""

    spec: GpuSpec
    clock_ghz: float
    float32: float
    int32: float
    float64: float
    tensor: float
    dram_bytes_per_ns: float
    l2_bytes_per_ns: float
    launch_ns: float
    l2_latency_cycles: float
    dram_latency_cycles: float


def calibrated(calibration: Calibration) -> Speeds:
    rates = calibration.rates
    return Speeds(
        calibration.spec,
        rates.clock_ghz,
        WARP * rates.float32_per_cycle,
        WARP * rates.integer_multiply_per_cycle,
        WARP * rates.float64_per_cycle,
        rates.tensor_flops_per_cycle / 2,
        rates.dram_read_gb_per_s,
        rates.l2_read_gb_per_s,
        1000 * rates.launch_us,
        rates.l2_latency_cycles,
        rates.dram_latency_cycles,
    )


def nominal(gpu: Gpu) -> Speeds:
    """For a GPU with no calibration. Its latencies, and L2's rate by the cycle, are an H100's."""
    known, spec = calibrated(calibrations.find(H100.name)), gpu.spec
    clock_ghz = gpu.attribute(_CLOCK_KHZ) / 1e6 or known.clock_ghz
    dram = 2 * gpu.attribute(_MEMORY_CLOCK_KHZ) / 1e6 * gpu.attribute(_BUS_BITS) / 8
    size = spec.multiprocessors * clock_ghz / (known.spec.multiprocessors * known.clock_ghz)
    float32 = _FLOAT32.get(spec.arch, _USUAL_FLOAT32)
    return replace(
        known,
        spec=spec,
        clock_ghz=clock_ghz,
        float32=float32,
        int32=_INT32,
        float64=float32 / max(gpu.attribute(_FLOATS_A_DOUBLE), 1),
        tensor=_TENSOR.get(spec.arch, _USUAL_TENSOR),
        dram_bytes_per_ns=_USABLE_BANDWIDTH * dram or size * known.dram_bytes_per_ns,
        l2_bytes_per_ns=size * known.l2_bytes_per_ns,
    )


@functools.cache
def of_gpu(gpu: Gpu | None) -> Speeds:
    if gpu is None:
        return calibrated(calibrations.find(H100.name))
    own = (found for found in calibrations.available() if found.gpu == gpu.name)
    calibration = next(own, None)
    return replace(calibrated(calibration), spec=gpu.spec) if calibration else nominal(gpu)


@dataclass(frozen=True, eq=False)
class Target:
    """The GPU that a kernel is chosen for, and what may be run where the launches go."""

    speeds: Speeds
    is_real: bool  # whether the launches are run or predicted. Simulated ones keep it simple.
    most_shared_bytes: int  # of a block

    @property
    def runs_hopper(self) -> bool:
        return self.is_real and self.speeds.spec.arch == 90


@functools.lru_cache(maxsize=16)
def _target(source: Gpu | Calibration | None, is_real: bool) -> Target:
    speeds = calibrated(source) if isinstance(source, Calibration) else of_gpu(source)
    limits = speeds.spec if is_real else SIMULATOR.spec
    return Target(speeds, is_real, limits.block_shared_bytes)


def multiprocessors() -> int:
    """How many this GPU has; with none, the GPU whose times are shown."""
    return target().speeds.spec.multiprocessors


def target() -> Target:
    """This GPU, the one that times are being predicted for, or else an H100."""
    device = devices.current()
    if isinstance(device, Gpu):
        return _target(device, devices.diversion.get() is None)
    calibration = getattr(device, "calibration", None)
    return _target(calibration, calibration is not None)
