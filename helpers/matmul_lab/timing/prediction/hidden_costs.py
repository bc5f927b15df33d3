"""Name the costs that a kernel's source does not show."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...results.predictions import Demand, Resource
from ...runtime.specs import WARP
from .schedule import Schedule

_NOTICEABLE = 0.2  # a resource's time, as a share of the limit's


def _line(demand: Demand) -> str:
    return (
        f"Line {max(demand.lines, key=demand.lines.__getitem__)}" if demand.lines else "The kernel"
    )


def hidden_costs(
    schedule: Schedule, demands: Sequence[Demand], is_contended: bool
) -> Iterator[str]:
    launch, spec, resources = schedule.launch, schedule.spec, schedule.resources
    by_resource = {demand.resource: demand for demand in demands}
    has_doubles = any(pointer.buffer.dtype == np.float64 for pointer in launch.pointers())
    if (doubles := by_resource.get(Resource.FLOAT64)) and not has_doubles:
        zero = "float32(0)" if launch.program.language == "numba" else "0.0f"
        yield (
            f"{_line(doubles)} computes in float64, though none of the arrays holds it, and pays "
            f"for the conversions too. The usual cause is a constant such as 0.0: write {zero}."
        )
    if resources.spill_bytes:
        yield (
            f"The kernel needs more than the {resources.registers} registers that a thread can "
            f"have here, and spills {resources.spill_bytes:,} bytes a thread to local memory. Keep "
            "fewer values in each thread, or use smaller blocks."
        )
    elif spills := by_resource.get(Resource.SPILLS):
        yield (
            f"{_line(spills)} uses an array that lives in local memory, not in registers, because "
            "an index is not known at compile time. Give its loops constant bounds."
        )
    if launch.threads % WARP and launch.threads < 4 * WARP and launch.blocks > 1:
        yield (
            f"A block of {launch.threads} thread{'s' * (launch.threads > 1)} still takes "
            f"{schedule.warps * WARP} lanes, and the rest do nothing. Use a multiple of {WARP}."
        )
    starts = by_resource[Resource.BLOCK_STARTS].seconds
    is_tiny = resources.limited_by == "blocks" and resources.occupancy < 1 and schedule.waves >= 1
    if is_tiny or (starts >= demands[0].seconds / 2 and launch.threads < 4 * WARP):
        yield (
            f"The blocks are tiny: a multiprocessor holds at most {spec.blocks}, and each takes "
            "time to start. Use 128 threads a block or more."
        )
    if launch.blocks < spec.multiprocessors:
        yield (
            f"There are too few blocks: {launch.blocks:,} for {spec.multiprocessors} "
            f"multiprocessors, so {spec.multiprocessors - launch.blocks} have no work. Cut the "
            "work into more blocks."
        )
    atomics = by_resource.get(Resource.ATOMICS)
    if atomics and is_contended and atomics.seconds > _NOTICEABLE * demands[0].seconds:
        yield (
            f"{_line(atomics)} has contended atomics: the updates of one address wait in a queue. "
            "Add up within a warp or a block first, and let one thread update the total."
        )
