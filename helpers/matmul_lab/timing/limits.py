"""No kernel is faster than its GPU's memory and arithmetic, so a time that says so is withheld."""

from ..checking.operations import Operation
from ..checking.problems import BuiltIn
from ..display.numerals import rough_duration
from ..gemm.speeds import Speeds
from ..results.timings import Reason, Untimed
from ..runtime.memory import DType, Shape

# Each limit is generous, since a sustained rate lies below a data sheet's.
_OVER_DRAM, _OVER_L2 = 1.25, 1.5
_TENSOR_BYTES = 8  # over an element's bytes: how far any instruction may outrun `mma.sync`


def _least_seconds(
    speeds: Speeds, task: Operation, shape: Shape, dtype: DType
) -> tuple[float, str]:
    """The least time that the work can take, and what that work is."""
    limits = []
    if task.flops is None or isinstance(task, BuiltIn):
        size = task.nbytes(shape, dtype)
        from_dram = (size - speeds.spec.l2_bytes) / (_OVER_DRAM * speeds.dram_bytes_per_ns)
        nanoseconds = max(from_dram, size / (_OVER_L2 * speeds.l2_bytes_per_ns))
        limits.append((nanoseconds / 1e9, f"move the {size / 1e6:,.0f} MB of its arrays"))
    if task.flops is not None:
        cycles = speeds.spec.multiprocessors * speeds.clock_ghz * 1e9
        peak = 2 * speeds.tensor * cycles * max(1, _TENSOR_BYTES // dtype.itemsize)
        flops = task.work(shape, dtype)
        limits.append((flops / peak, f"do {flops:.2g} operations"))
    return max(limits)


def too_fast(
    seconds: float, speeds: Speeds, task: Operation, shape: Shape, dtype: DType
) -> Reason | None:
    least, work = _least_seconds(speeds, task, shape, dtype)
    if seconds >= least:
        return None
    return Reason(
        Untimed.IMPOSSIBLE,
        f"At {task.describe(shape)} it takes about {rough_duration(seconds)}, in which the "
        f"{speeds.spec.name} cannot {work}. So it does not do all of that work.",
    )
