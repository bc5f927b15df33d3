"""The simulator as a Device: what it admits, its memory, and its modules."""

import math
import operator
from dataclasses import dataclass, replace

import numpy as np

from ...compiler.program import Global, Module, Program
from ...display.numerals import counted
from ...display.progress import waiting
from ...errors import LaunchError, TooLarge
from ...runtime.launch import InstructionBudget, Launch
from ...runtime.memory import Array, Buffer
from ...runtime.resources import require_registers
from ...runtime.specs import LARGEST_CLUSTER, PORTABLE_CLUSTER, SHARED_BYTES_OF_ANY_GPU, T4, WARP
from . import back_ends
from .engine.allocator import MEMORY, require_room
from .engine.batch import Watcher
from .engine.executable import Executable
from .engine.execution import execute
from .engine.layout import Layout, shared_layout
from .first_pass import MOST_INTERPRETED_THREADS, Part
from .loader import load
from .simulation import Simulation, simulate

_MOST_THREADS = 1 << 30  # of a launch that can be compiled


@dataclass(eq=False)
class Simulator:
    """Every simulator has the same memory. They differ only in what their launches may cost."""

    budget: InstructionBudget | None = None
    name = "the simulator"
    spec = T4  # what it answers when it is asked which GPU it is
    memory = MEMORY

    def variable(self, module: Module, variable: Global) -> Buffer:
        return self.memory.loaded(module).variable(variable.symbol)

    def admit(self, launch: Launch) -> None:
        """Refuse what it cannot run, before any array is copied for it."""
        require_room(launch.nbytes)

    def block_limits(self, program: Program) -> tuple[int, int]:
        """A kernel's static shared bytes, and the most threads of its blocks."""
        executable = load(program.ptx())
        return shared_layout(executable)[1], executable.most_threads

    def _fit(self, launch: Launch) -> tuple[str, ...]:
        """Refuse a block that no GPU would take. Returns a caveat if only some would."""
        declared, most_threads = self.block_limits(launch.program)
        launch.require("the largest GPU", declared, SHARED_BYTES_OF_ANY_GPU, most_threads)
        cluster = launch.cluster or load(launch.program.ptx()).cluster
        most = LARGEST_CLUSTER if launch.cluster else PORTABLE_CLUSTER
        if any(map(operator.mod, launch.grid, cluster)) or math.prod(cluster) > most:
            raise LaunchError(
                f"No GPU can form clusters of {cluster} blocks from the grid {launch.grid}. Along "
                "each axis, the grid must be a multiple of the kernel's __cluster_dims__, and a "
                f"cluster has at most {most} blocks."
            )
        caveats = require_registers(launch.program, launch.threads)
        shared_bytes, most = declared + launch.shared_bytes, T4.block_shared_bytes
        if shared_bytes > most and launch.program.needs.runs_on(T4.arch):
            caveats += (
                f"A T4 could not launch `{launch.program.name}`: it takes {shared_bytes:,} bytes "
                f"of shared memory a block, and a T4 allows {most:,}.",
            )
        return caveats

    def _require_few_threads(self, launch: Launch) -> None:
        can_compile = back_ends.can_compile(launch, load(launch.program.ptx()))
        most = _MOST_THREADS if can_compile else MOST_INTERPRETED_THREADS
        if (threads := launch.blocks * max(launch.threads, WARP)) > most:
            raise TooLarge(
                f"This launch has {launch.blocks:,} blocks of {counted(launch.threads, 'thread')}, "
                f"and the simulator runs at most {most:,} threads. Use a smaller grid, or "
                "a GPU.",
                threads / most,
            )

    def run(self, launch: Launch, count: bool = False, part: Part | None = None) -> Simulation:
        with waiting(f"Simulating {launch.program.name}"):
            caveats = self._fit(launch)
            if not part:
                self._require_few_threads(launch)
            simulation = simulate(launch, count, part)
        return replace(simulation, caveats=caveats + simulation.caveats)

    def replay(
        self,
        launch: Launch,
        build: Executable,
        watcher: Watcher,
        blocks: Array,
        layout: Layout | None = None,
    ) -> None:
        """Run some blocks again for a watcher's sake, and leave the buffers as they were."""
        if build.may_wait_for_blocks:
            blocks = np.arange(launch.blocks)
        execute(launch, build, blocks, [watcher], layout=layout)


SIMULATOR = Simulator()
