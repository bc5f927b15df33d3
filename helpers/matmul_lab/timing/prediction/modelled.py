"""One launch, sampled once, and timed for whatever L2 holds when it starts."""

import functools
from collections.abc import Mapping
from dataclasses import replace

from ...devices.simulator import SIMULATOR, load, shared_layout
from ...devices.simulator.analyses.sampling import sample
from ...devices.simulator.analyses.sampling.contents import Contents
from ...errors import LaunchError
from ...launch import variables
from ...results.predictions import LaunchTime
from ...runtime import resources
from ...runtime.launch import Launch
from ...runtime.rates import Calibration
from ...runtime.specs import GpuSpec
from . import model, residency
from .case import Case
from .hidden_costs import hidden_costs
from .idle_blocks import with_idle_blocks, working_grid
from .schedule import Schedule


def _schedule(launch: Launch, spec: GpuSpec) -> Schedule:
    program = launch.program
    executable = load(program.ptx())
    declared = shared_layout(executable)[1]
    launch.require(f"the {spec.name}", declared, spec.block_shared_bytes, executable.most_threads)
    needs = resources.resources(program, spec, launch.threads, launch.shared_bytes)
    if not needs.blocks_per_sm:
        raise LaunchError(
            f"A block of {launch.threads:,} threads of `{program.name}` does not fit on the "
            f"{spec.name}: each needs {needs.registers} registers. Use a smaller block."
        )
    return Schedule(launch, spec, needs)


class Modelled:
    def __init__(self, launch: Launch, calibration: Calibration, contents: Contents) -> None:
        self._launch, self._rates = launch, calibration.rates
        self._schedule = _schedule(launch, calibration.spec)
        if launch.program.module.variables:
            variables.bring_to(SIMULATOR, launch.program.module)
        self.sample = sample(launch, contents)
        if grid := working_grid(launch, self.sample, functools.partial(sample, launch, contents)):
            self._schedule = replace(self._schedule, launch=replace(launch, grid=grid))
            self.sample = sample(self._schedule.launch, contents)
        self.extents = residency.extents(self.sample)
        self._times: dict[tuple[tuple[str, float], ...], LaunchTime] = {}

    def time(self, evicted: Mapping[str, float]) -> LaunchTime:
        """`evicted` is the share of each argument that other launches have pushed out of L2."""
        if (key := tuple(evicted.items())) not in self._times:
            self._times[key] = self._time(Case(self.sample, self._schedule, self._rates, evicted))
        return self._times[key]

    def _time(self, case: Case) -> LaunchTime:
        launch, needs = self._schedule.launch, self._schedule.resources
        seconds, demands = model.estimate(case)
        rests_on_estimate = needs.is_estimate and needs.limited_by == "registers"
        time = LaunchTime(
            launch.program.name,
            launch.program.source,
            launch.grid,
            launch.block,
            seconds,
            tuple(demands),
            needs.blocks_per_sm,
            self._schedule.waves,
            tuple(hidden_costs(case, demands)),
            (*self.sample.caveats, *[resources.ESTIMATED] * rests_on_estimate),
            self.sample.reads_data,
        )
        return time if launch is self._launch else with_idle_blocks(time, self._launch, self._rates)
