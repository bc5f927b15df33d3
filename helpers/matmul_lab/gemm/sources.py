"""Load a file of `kernels/`, or one of the user's own."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..compiler.cuda_cpp import compile_module
from ..compiler.fingerprints import of_cpp_structure
from ..compiler.headers import read_file
from ..compiler.program import Defines
from ..compiler.ptx_text import PtxFile
from ..errors import InputError
from ..files import KERNELS, user_path
from ..launch.kernel import Kernel, Kernels, module_of, trusted

Launcher = Callable[[Any, Any, Any], None]
Constants = Mapping[str, int]
C_TYPES = {"float32": "float", "float64": "double", "int32": "int"}  # what `T` may be
HALF_TYPES = {"float16": "half", "bfloat16": "__nv_bfloat16"}  # and, on tensor cores
_SOUND = ("basics/", "matmul/", "matvec/", "tensor/", "hopper/")  # not faulty on purpose
_LAUNCH_CONSTANTS = (
    "TILE",
    "ROWS",
    "WIDTH",
    "THREADS",
    "STAGES",
    "SHARED_BYTES",
    "BM",
    "BN",
    "BK",
    "TM",
    "TN",
    "WM",
    "WN",
)


@functools.cache
def paths() -> dict[str, Path]:
    """Each file by its name, such as "matmul/naive" for `matmul/01_naive.cu`."""
    files = sorted(KERNELS.glob("*/*.cu*"))
    return {f"{path.parent.name}/{re.sub(r'^[0-9]+_', '', path.stem)}": path for path in files}


def source(name: str) -> str:
    """The text of one of the course's CUDA files."""
    path = paths().get(str(name).strip().lower())
    if path is None:
        raise InputError(f"The course has no file {name!r}. It has {', '.join(paths())}.")
    return path.read_text(encoding="utf-8")


@functools.cache
def _structures() -> frozenset[str]:
    return frozenset(of_cpp_structure(source(name)) for name in paths())


def is_from_course(text: str) -> bool:
    """Whether this is one of the course's files, perhaps renamed or with other constants."""
    return of_cpp_structure(text) in _structures()


def load(name: str | os.PathLike[str], defines: Defines | None = None) -> Kernels:
    """Compile one of the course's files, or a file of your own, and return its kernels by name."""
    is_own_file = isinstance(name, os.PathLike) and os.path.isfile(name)
    if not is_own_file and str(name).strip().lower() in paths():
        is_sound = not defines and str(name).strip().lower().startswith(_SOUND)
        return Kernels(compile_module(source(str(name)), defines or {}), is_trusted=is_sound)
    path = user_path(name)
    if not os.path.exists(path):
        if path.suffix or isinstance(name, os.PathLike):
            raise InputError(f"There is no file {path.absolute()}.")
        raise InputError(f"The course has no file {name!r}. It has {', '.join(paths())}.")
    if not os.path.isfile(path):
        what = "a folder" if os.path.isdir(path) else "not an ordinary file"
        raise InputError(f"{path} is {what}. Give the path of a .cu file.")
    if path.suffix.lower() == ".ptx":
        if defines:
            raise InputError(f"{path.name} is already compiled to PTX, so it takes no defines.")
        return Kernels(PtxFile(read_file(path)))
    return Kernels(compile_module(read_file(path), defines or {}, path.absolute()))


@functools.cache
def course_kernel(name: str, **defines: Any) -> Kernel:
    """A file's main kernel, with settings that the library has chosen, and so can trust."""
    return trusted(load(name, defines)[name.split("/")[1]])


def constants_of(kernel: Kernel) -> Constants:
    """The values that a kernel's source gives the constants on which launches depend."""
    return module_of(kernel).constants(_LAUNCH_CONSTANTS)
