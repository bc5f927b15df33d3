"""What every front end hands to the devices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from .architectures import TURING, Architecture

Defines = Mapping[str, object]

# The simulator takes the PTX of the oldest supported GPU, so its findings are alike everywhere.
PORTABLE_ARCH = TURING.number


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, or one field of a struct that is a parameter."""

    name: str
    dtype: np.dtype[Any] | None  # of the value, or of what it points to; None for a struct or void
    is_array: bool
    is_const: bool = False
    axes: int = 0  # of a Numba array, whose shape and strides are passed along with its address
    is_tensor_map: bool = False  # a struct with the size and the alignment of one, or a pointer
    fields: tuple["Parameter", ...] = ()  # of a struct that is passed by value, or pointed to
    size: int = 0  # of such a struct, in bytes
    offset: int = 0  # of a field in its struct, in bytes
    shape: tuple[int, ...] = ()  # of a field that is an array, such as `float weights[3]`
    bits: range = range(0)  # those that a bit field takes, counted from `offset`
    is_packed: bool = False  # a pointer such as `uint4*` or `half2*`, which often carries raw bits
    vector: str = ""  # the type that it points to, if that is one of CUDA's such as `int4`

    def takes(self, given: np.dtype[Any]) -> bool:
        """Whether a pointer to numbers can be given an array of these numbers."""
        if self.dtype is None or given == self.dtype:
            return True
        holds_bits = self.dtype.kind in "iu"  # integers are how raw bits are held
        if self.is_packed:
            return holds_bits or given.kind in "iu"
        return bool(self.vector) and holds_bits and given.itemsize < self.dtype.itemsize


@dataclass(frozen=True)
class Global:
    """A `__device__` or `__constant__` variable, which all the kernels of a module share."""

    name: str  # with its namespaces, as in "filters::mask"
    symbol: str  # in the PTX and in the machine code
    space: str  # "global" or "const"
    size: int  # bytes
    dtype: np.dtype[Any] | None  # of one element; None for a struct or a pointer
    shape: tuple[int, ...]
    has_initializer: bool
    fields: tuple[Parameter, ...] = ()  # of one element, if that is a struct
    is_const: bool = False  # so that the compiler may build its value into the code


@dataclass(frozen=True)
class Variable:
    """A variable of the source that lives in memory, `offset` bytes into a PTX symbol."""

    name: str
    itemsize: int
    shape: tuple[int, ...]
    symbol: str
    offset: int = 0
    is_struct: bool = False  # whether its elements are structs or unions
    arrays: tuple["Variable", ...] = ()  # the members of such an element that are arrays

    @property
    def size(self) -> int:
        return self.itemsize * math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Ptx:
    """The PTX of a kernel. Only a checking build has names for its variables and registers."""

    text: str
    entry: str
    file: str  # what the PTX's line numbers call the learner's source
    variables: tuple[Variable, ...] = ()
    registers: Mapping[tuple[str, str], str] = field(default_factory=dict)  # by (function, name)
    source: str = ""


@dataclass(frozen=True, eq=False)
class Cubin:
    """Machine code for one kind of GPU, with the assembler's report on it."""

    image: bytes
    entry: str
    log: str

    @property
    def is_estimate(self) -> bool:
        """Whether there is no assembler here, and so no machine code and only our own report."""
        return not self.image


class Module(Protocol):
    """One compilation. A device loads it once, so that its kernels share its variables."""

    @property
    def variables(self) -> Mapping[str, Global]:
        """Its `__device__` and `__constant__` variables, by name."""

    @property
    def needs(self) -> Architecture:
        """The lowest architecture for which the source compiles."""

    def image(self, arch: int) -> bytes:
        """The machine code of all its kernels, for `sm_<arch>`."""

    def text(self) -> str:
        """The optimised PTX of all its kernels."""


class Program(Protocol):
    """A kernel whose parameter types are settled."""

    name: str
    source: str
    language: str  # "cuda", "numba" or "triton"
    fingerprint: str
    parameters: tuple[Parameter, ...]

    @property
    def module(self) -> Module:
        """The compilation that it is part of."""

    @property
    def needs(self) -> Architecture:
        """The lowest architecture for which the source compiles."""

    @property
    def arms(self) -> Sequence[Architecture]:
        """Each newer architecture for which `__CUDA_ARCH__` gives the source other code."""

    def on(self, arch: int) -> "Program":
        """The same kernel, with the arms of each `#if` that `sm_<arch>` would compile."""

    def ptx(self, checking: bool = False) -> Ptx:
        """The optimised build, or one that keeps every access just as the source has it."""

    def cubin(self, arch: int) -> Cubin:
        """Machine code for `sm_<arch>`, which must be one that `needs` runs on."""


class Definition(Protocol):
    """A kernel as it was written. A Numba kernel takes its types from the arguments."""

    name: str
    source: str
    fingerprint: str

    @property
    def module(self) -> Module | None:
        """The compilation that it is part of; None if each program is compiled alone."""

    def program_for(self, args: Sequence[Any] | None) -> Program:
        """The program that takes these arguments; with None, the one in use."""

    def with_defines(self, defines: Defines) -> "Definition":
        """The same source with other values for its constants."""
