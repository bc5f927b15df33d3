"""Choose the compiler of CUDA C++: NVRTC if it is here, and otherwise clang."""

import functools
import os
import sys

from ..errors import SetupError
from . import nvrtc, zig
from .clang import Clang
from .nvrtc import Nvrtc
from .toolchain import Toolchain

SETTING = "MATMUL_LAB_COMPILER"


@functools.cache
def _choose(wish: str) -> Toolchain:
    if wish not in ("", "nvrtc", "clang"):
        raise SetupError(f"{SETTING} is {wish!r}. Set it to nvrtc or clang, or leave it unset.")
    if wish:
        return Clang() if wish == "clang" else Nvrtc()
    try:
        nvrtc.version()
    except SetupError:
        if zig.is_installed() or sys.platform == "darwin":
            return Clang()
        raise
    return Nvrtc()


def toolchain() -> Toolchain:
    return _choose(os.environ.get(SETTING, "").strip().lower())


def is_clang() -> bool:
    """If so, there is no machine code, and Numba cannot compile for a GPU."""
    return isinstance(toolchain(), Clang)


def require_machine_code() -> None:
    if is_clang():
        raise SetupError(
            "A GPU needs NVIDIA's compiler (NVRTC), and the compiler here is clang. Run "
            f"`matmul-lab doctor` for the fix, unset {SETTING}, or set MATMUL_LAB_DEVICE=simulator."
        )
