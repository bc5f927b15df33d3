"""The device's half of a program: a module for each file, with the kernels that the host names."""

import functools
import re
from dataclasses import dataclass, field

from ..compiler.architectures import HOPPER, TURING
from ..compiler.cuda_cpp import CudaKernel, CudaModule
from ..compiler.lexer import lex
from ..compiler.templates import Specialization
from ..devices.simulator import SIMULATOR
from ..errors import CompileError, Unsupported
from ..runtime.device import Device
from ..runtime.specs import H100, PORTABLE_CLUSTER, GpuSpec
from .heap import Block, Heap, Space
from .rewriting import TAG
from .sources import Sources

_FUNCTION_ARGUMENT = re.compile(r"&\(([\w:]+)\([^()]*\)\)")  # `&(add(int, int))` is `add`
_OF_HOPPER = re.compile(
    r"CUtensorMap|ClusterDimension|__cluster_dims__|this_cluster|wgmma\.|async[._]bulk"
)


def specialization(demangled: str) -> Specialization:
    """From the full name of the type in a stub, such as `add<4>(float*)::__lab_kernel`."""
    text = demangled.removesuffix(f"::{TAG}").removeprefix("void ")
    text = _FUNCTION_ARGUMENT.sub(r"\1", text.replace("(anonymous namespace)::", ""))
    opening, depth = len(text), 0
    while text.endswith(")") and (depth or opening == len(text)):  # `extern "C"` has no list
        opening -= 1
        depth += {")": 1, "(": -1}.get(text[opening], 0)
    name, sign, arguments = text[:opening].partition("<")
    return Specialization(name, sign + arguments, text[opening + 1 : -1])


@dataclass(eq=False)
class Function:
    """A kernel."""

    unit: int
    wanted: Specialization
    dynamic_bytes: int | None = None  # the most shared memory that cudaFuncSetAttribute allows
    most_in_cluster: int = PORTABLE_CLUSTER


@dataclass(eq=False)
class Variable:
    """A variable of the device. The host has a twin, whose address is all that it is good for."""

    unit: int
    name: str
    address: int  # of the twin
    size: int
    is_managed: bool  # in which case the twin is kept up to date


@dataclass
class Modules:
    sources: Sources
    device: Device
    heap: Heap
    functions: dict[int, Function] = field(default_factory=dict)  # by each address that names it
    variables: list[Variable] = field(default_factory=list)
    has_started: bool = False  # whether `main` has, so that every kernel is known

    def __post_init__(self) -> None:
        self.module = functools.cache(self._compile)
        self.program = functools.cache(self._program)
        self.block = functools.cache(self._block)

    @functools.cached_property
    def _names_hopper(self) -> bool:
        """Whether its code, and not just a comment, speaks of what only Hopper has."""
        texts = filter(_OF_HOPPER.search, self.sources.texts.values())
        return any(_OF_HOPPER.search(token.text) for text in texts for token in lex(text))

    @property
    def simulated_gpu(self) -> GpuSpec:
        """What the simulator says that it is, so that a program's own test of the GPU passes."""
        modules = self.compile_all() if self.has_started else ()
        is_new = any(module.needs.number >= HOPPER.number for module in modules)
        return H100 if is_new or self._names_hopper else SIMULATOR.spec

    def _compile(self, number: int) -> CudaModule:
        unit = self.sources.units[number]
        wanted = sorted({f.wanted for f in self.functions.values() if f.unit == number})
        if local := [one for one in wanted if re.search(r"lambda|\$_\d|\)::", one.arguments)]:
            raise Unsupported(
                f"`{local[0].name}` is given a lambda, or a type that is local to a function. That "
                "needs nvcc's --extended-lambda. Use a struct with a `__device__` operator()."
            )
        # Compiled for a T4, a kernel inside `#if __CUDA_ARCH__ >= 900` would be empty.
        tests_arch = any("__CUDA_ARCH" in text for text in unit.files.own.values())
        is_hidden = tests_arch and self.device is SIMULATOR and self._names_hopper
        try:
            return CudaModule(unit.files, unit.defines, {}, wanted, HOPPER if is_hidden else TURING)
        except CompileError as error:
            raise CompileError(
                f"In {unit.name}, " * (unit.name != self.sources.main) + str(error)
            ) from None

    def compile_all(self) -> list[CudaModule]:
        units = {f.unit for f in self.functions.values()} | {v.unit for v in self.variables}
        return [self.module(unit) for unit in sorted(units)]

    def _program(self, function: Function) -> CudaKernel:
        module = self.module(function.unit)
        for instance in module.code.instances:
            if instance.spelling == str(function.wanted):
                return CudaKernel(module, instance)
        raise Unsupported(
            f"the device's code has no kernel `{function.wanted.name}`. A kernel must not depend "
            "on `__CUDA_ARCH__` for its existence, nor be launched before `main` starts."
        )

    def _block(self, variable: Variable) -> Block:
        module = self.module(variable.unit)
        if not (declared := module.variables.get(variable.name)):
            raise Unsupported(f"the device's code has no variable `{variable.name}`.")
        buffer = self.device.variable(module, declared)
        buffer.allocation.unwritten = declared.space == "const" and not declared.has_initializer
        block = Block(buffer.address, declared.size, Space.DEVICE, variable.name, held=buffer)
        block.is_variable = True
        return self.heap.add(block)

    def of_unit(self, unit: int) -> list[Variable]:
        return [
            v for v in self.variables if v.unit == unit and v.name in self.module(unit).variables
        ]

    def twin_at(self, address: int) -> Variable | None:
        return next((v for v in self.variables if 0 <= address - v.address < v.size), None)
