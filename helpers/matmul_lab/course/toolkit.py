"""The CUDA toolkit's programs, which may be on a machine's path and yet not work there."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_MOST_SECONDS = 120
_MOST_LINES = 10  # of a tool's message
_PROGRAM = """\
#include <cstdio>
__global__ void nothing() {}
int main() {
    nothing<<<1, 1>>>();
    cudaDeviceSynchronize();
    cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) printf("A program that it built says: %s", cudaGetErrorString(error));
    return error != cudaSuccess;
}
"""
_LAUNCH = "import matmul_lab as lab; lab.compile('__global__ void f() {}')['f'][1, 1]()"


def _complaint(*command: str | Path, success: str = "") -> str:
    """What a command says if it fails, or prints no `success`; otherwise ""."""
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            errors="replace", timeout=_MOST_SECONDS,
        )  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if not done.returncode and success in done.stdout:
        return ""
    lines = done.stdout.strip().splitlines()[:_MOST_LINES]
    return "\n".join(lines) or f"It printed nothing, and its exit status was {done.returncode}."


def _try_nvcc() -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "nothing.cu"), Path(folder, "nothing")
        source.write_text(_PROGRAM, encoding="utf-8")
        return _complaint("nvcc", "-arch=native", source, "-o", program) or _complaint(program)


def _try_sanitizer() -> str:
    command = ("compute-sanitizer", "--tool", "racecheck", sys.executable, "-c", _LAUNCH)
    return _complaint(*command, success="SUMMARY: 0")


# Each gives its program a task that cannot be at fault, and returns its complaint, if any.
TRIALS: dict[str, Callable[[], str]] = {"nvcc": _try_nvcc, "compute-sanitizer": _try_sanitizer}
