"""The simulator as a Device: what it admits, its memory, and its modules."""

import functools
import weakref
from collections.abc import Sequence

from ...compiler.architectures import HOPPER
from ...compiler.program import Global, Module, Program
from ...display.progress import waiting
from ...errors import TooLarge, Unsupported
from ...runtime.launch import Launch, unsuited
from ...runtime.memory import Array, Buffer
from ...runtime.specs import SHARED_BYTES_OF_ANY_GPU, T4, WARP
from .allocator import LoadedModule, SimulatedMemory, require_room
from .batch import Watcher
from .layout import lay_out, shared_layout
from .loader import Executable, load
from .memory import Memory
from .passes import Pass
from .run import Simulation, simulate
from .values import Registers

MOST_THREADS = 1 << 27  # of a launch


class Simulator:
    name = "the simulator"
    spec = T4  # whose limits it has

    def __init__(self) -> None:
        self.memory = SimulatedMemory()
        self._modules: weakref.WeakKeyDictionary[Module, LoadedModule] = weakref.WeakKeyDictionary()

    def _loaded(self, module: Module) -> LoadedModule:
        if module not in self._modules:
            self._modules[module] = LoadedModule(module, self.memory)
        return self._modules[module]

    def variable(self, module: Module, variable: Global) -> Buffer:
        return self._loaded(module).variable(variable.symbol)

    def admit(self, launch: Launch) -> None:
        """Refuse what it cannot run, before any array is copied for it."""
        self.require_known(launch.program)
        require_room(launch.nbytes)

    def require_known(self, program: Program) -> None:
        has_maps = any(parameter.is_tensor_map for parameter in program.parameters)
        if has_maps or program.needs.number >= HOPPER.number:
            needs = program.needs if program.needs.number >= HOPPER.number else HOPPER
            raise Unsupported(
                f"`{program.name}` needs sm_{needs}, a GPU such as {needs.example}. The simulator "
                "cannot run Hopper's instructions or tensor maps."
            )

    def block_limits(self, program: Program) -> tuple[int, int]:
        """A kernel's static shared bytes, and the most threads of its blocks."""
        self.require_known(program)
        executable = load(program.ptx())
        return shared_layout(executable)[1], executable.most_threads

    def _require_fit(self, launch: Launch, executable: Executable) -> None:
        declared, most = shared_layout(executable)[1], self.spec.block_shared_bytes
        if most < declared + launch.shared_bytes <= SHARED_BYTES_OF_ANY_GPU:
            raise unsuited(
                f"`{launch.program.name}` asks for {declared + launch.shared_bytes:,} bytes of "
                f"shared memory a block. Some GPUs allow that; the simulator allows {most:,}."
            )
        device = f"the simulator, like a {self.spec.name},"
        launch.require(device, declared, most, executable.most_threads)

    def _require_few_threads(self, launch: Launch) -> None:
        if (threads := launch.blocks * max(launch.threads, WARP)) > MOST_THREADS:
            raise TooLarge(
                f"This launch has {launch.blocks:,} blocks of {launch.threads:,} threads, and the "
                f"simulator runs at most {MOST_THREADS:,} threads. Use a smaller grid, or a GPU.",
                threads / MOST_THREADS,
            )

    def _pass(
        self, launch: Launch, build: Executable, watchers: Sequence[Watcher], is_checked: bool
    ) -> Pass:
        return Pass(launch, build, self.lay_out(launch, build, is_checked), watchers)

    def lay_out(
        self, launch: Launch, build: Executable, is_checked: bool
    ) -> tuple[Memory, Registers]:
        return lay_out(launch, build, self._loaded(launch.program.module), self.memory, is_checked)

    def run(self, launch: Launch, count: bool = False, is_partial: bool = False) -> Simulation:
        with waiting(f"Simulating {launch.program.name}"):
            self._require_fit(launch, load(launch.program.ptx()))
            if not is_partial:
                self._require_few_threads(launch)
            return simulate(launch, functools.partial(self._pass, launch), count, is_partial)

    def replay(self, launch: Launch, build: Executable, watcher: Watcher, blocks: Array) -> None:
        """Run some blocks again for a watcher's sake, and leave the buffers as they were."""
        self._pass(launch, build, [watcher], False).go(blocks)


SIMULATOR = Simulator()
