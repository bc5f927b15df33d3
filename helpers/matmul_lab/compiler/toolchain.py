"""What a compiler is asked and what it answers, and the way to ask through the cache."""

import base64
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Protocol

from ..display.progress import Progress
from . import cache

FILE = "kernel.cu"  # what a compiler is told that the source is called


class Build(StrEnum):
    """What a run of the compiler is for."""

    QUERY = "query"  # to learn if it is sound and what it declares: unoptimised, and assembled
    OPTIMISED = "optimised"  # PTX, with line numbers
    CHECKING = "checking"  # PTX that keeps every access, with debugging sections
    MACHINE = "machine"  # the optimised build, then machine code and the assembler's report


@dataclass(frozen=True)
class Job:
    """One run of a compiler. Nothing else may affect its output, or the cache would go stale."""

    source: str  # with all its own headers written into it
    build: Build
    arch: str  # such as "75" or "90a"
    expressions: tuple[str, ...] = ()  # C++ names whose symbols are wanted


@dataclass(frozen=True)
class Output:
    """The result of one run of a compiler."""

    ok: bool
    log: str
    ptx: str = ""
    cubin: bytes = b""
    symbols: tuple[str, ...] = ()  # the PTX name of each expression asked for


class Toolchain(Protocol):
    """A compiler of CUDA C++."""

    def identity(self) -> str:
        """Its version, its options and its own headers: all that an output depends on but a job."""

    def has_header(self, name: str) -> bool:
        """Whether `#include <name>` would find a file."""

    def compile(self, job: Job) -> Output:
        """Do the job. A fault of the source is an output too; any other failure is raised."""


def _encode(output: Output) -> bytes:
    return json.dumps({**vars(output), "cubin": base64.b64encode(output.cubin).decode()}).encode()


def _decode(data: bytes) -> Output:
    fields = json.loads(data)
    cubin, symbols = base64.b64decode(fields.pop("cubin")), tuple(fields.pop("symbols"))
    return Output(**fields, cubin=cubin, symbols=symbols)


def cached(depends_on: object, make: Callable[[], Output]) -> Output:
    """The output of `make`, from the disk if it was ever made for the same `depends_on`."""
    key = cache.key_of(depends_on)
    if stored := cache.read(key):
        return _decode(stored)
    with Progress("Compiling"):
        output = make()
    cache.write(key, _encode(output))
    return output


def run(toolchain: Toolchain, job: Job) -> Output:
    """The output of a job, which is compiled only if no process has done it before."""
    return cached((toolchain.identity(), asdict(job)), lambda: toolchain.compile(job))
