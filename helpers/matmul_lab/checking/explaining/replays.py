"""Run a trial again in the simulator, with a log of what it does with each value."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...devices.simulator import SIMULATOR
from ...devices.simulator.analyses.provenance.log import Log
from ...devices.simulator.analyses.provenance.sources import Sources
from ...launch import devices, routing
from ...launch.arrays import as_buffer
from ...runtime.device import Outcome, using
from ...runtime.launch import Launch
from ...runtime.memory import HOST, Allocation, Array, Buffer
from ..trials import Trial


def rerun(
    trial: Trial, launcher: Callable[..., Any], place: int, run: Callable[[Launch, Buffer], Outcome]
) -> list[Buffer]:
    """Give each launch to `run`, along with the output at `place`. Returns all arguments."""
    with using(devices.simulator()), np.errstate(all="ignore"):
        arguments, _ = trial.device_arguments(trial.inputs())
        buffers = [HOST.adopt(np.array(a)) if np.isscalar(a) else as_buffer(a) for a in arguments]

        def handle(launch: Launch) -> Outcome:
            return routing.run_on(SIMULATOR, launch, lambda near: run(near, buffers[place]), True)

        with routing.diverted(handle):
            launcher(*arguments)
    return buffers


def _logged(trial: Trial, launcher: Callable[..., Any]) -> tuple[Log, list[Buffer]]:
    log = Log()
    return log, rerun(trial, launcher, 0, lambda launch, _: log.follow(launch))


def replay(trial: Trial, launcher: Callable[..., Any], place: int) -> tuple[Sources, Buffer]:
    """The log, ready to be read backwards, and the output at `place`."""
    log, buffers = _logged(trial, launcher)

    @functools.cache
    def with_other_inputs() -> list[Array]:
        return list(_logged(replace(trial, seed=trial.seed + 1), launcher)[0].initial.values())

    @functools.cache
    def is_constant(allocation: Allocation) -> bool:
        """As a filter's weights are. Arrays are matched by the order in which they are touched."""
        others, held = with_other_inputs(), log.initial[allocation]
        if len(others) != len(log.initial):
            return False
        return np.array_equal(others[list(log.initial).index(allocation)], held)

    inputs = zip((buffer.allocation for buffer in buffers), trial.inputs(), strict=False)
    return Sources(log, dict(inputs), is_constant), buffers[place]
