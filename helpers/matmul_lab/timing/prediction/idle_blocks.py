"""Find the blocks that have work, in a grid so much too large that a sample would miss them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...devices.simulator.analyses.sampling import Sample
from ...errors import Index3
from ...results.predictions import LaunchTime
from ...runtime.launch import Launch
from ...runtime.rates import Rates
from .model import block_starts

_PROBES = 16  # blocks of one axis that are tried at a time

Resample = Callable[[Sequence[int]], Sample]  # with these blocks as well


def _working_length(resample: Resample, length: int, stride: int) -> int:
    """How many blocks work along one axis from the first block, if those after them are idle."""
    low, high = 0, length  # the one works, and the other is idle or beyond the grid
    while high - low > 1:
        probes = np.unique(np.linspace(low + 1, high - 1, _PROBES).astype(int)).tolist()
        is_idle = resample([stride * probe for probe in probes]).is_idle
        high = next((probe for probe in probes if is_idle[stride * probe]), high)
        low = max([low, *(probe for probe in probes if probe < high)])
    return high


def working_grid(launch: Launch, sampled: Sample, resample: Resample) -> Index3 | None:
    """The corner of the grid that holds all the work, if that is at most half of it."""
    if 2 * sum(sampled.is_idle.values()) < len(sampled.is_idle) or resample([0]).is_idle[0]:
        return None
    x, y, z = launch.grid
    strides = zip(launch.grid, (1, x, x * y), strict=True)
    across, down, deep = (_working_length(resample, *each) for each in strides)
    corner = (deep - 1) * x * y + (down - 1) * x + across - 1
    for block, is_idle in resample([corner]).is_idle.items():
        is_inside = block % x < across and block // x % y < down and block // (x * y) < deep
        if is_idle == is_inside:  # as in a triangle
            return None
    return (across, down, deep) if 2 * across * down * deep <= math.prod((x, y, z)) else None


def with_idle_blocks(time: LaunchTime, launch: Launch, rates: Rates) -> LaunchTime:
    """The time of the whole launch, from that of its working blocks. The rest need only start."""
    working = math.prod(time.grid)
    starts = block_starts(rates, launch.blocks, launch.warps)
    others = (demand for demand in time.demands if demand.resource != starts.resource)
    waste = (
        f"Only {working:,} of its {launch.blocks:,} blocks touch an array. A grid counts blocks, "
        "not threads: divide each side by what one block covers, with lab.cdiv."
    )
    return replace(
        time,
        grid=launch.grid,
        seconds=time.seconds + starts.seconds * (1 - working / launch.blocks),
        demands=tuple(sorted([starts, *others], key=lambda demand: -demand.seconds)),
        hidden_costs=(*time.hidden_costs, waste),
    )
