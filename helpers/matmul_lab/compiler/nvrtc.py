"""NVIDIA's run-time compiler and linker. Neither needs a GPU or a driver."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..errors import CompileError, SetupError
from .toolchain import FILE, Build, Job, Output

# Constexpr functions and the methods of a struct may then go without `__device__`.
_DIALECT = ("--std=c++17", "-default-device")
# Warnings of a `/*` inside a comment, and of unused variables, which every skeleton has.
_HARMLESS = "--diag-suppress=9,177,550"
_OPTIONS = {
    Build.QUERY: ("-arch=sm_{}", "-G"),
    Build.OPTIMISED: ("-arch=compute_{}", "-lineinfo"),
    Build.CHECKING: ("-arch=compute_{}", "-G"),
    Build.MACHINE: ("-arch=sm_{}", "-lineinfo", "--ptxas-options=-v"),
}
# Failures that another try might not meet, and that the cache must therefore not keep.
_NOT_THE_SOURCE = ("NVRTC_ERROR_OUT_OF_MEMORY", "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE")


@functools.cache
def _library() -> Any:
    if sys.platform == "darwin":
        raise SetupError(
            "NVIDIA's CUDA compiler does not exist for macOS. Leave MATMUL_LAB_COMPILER unset, "
            "and clang stands in."
        )
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise SetupError(
            f"The CUDA compiler (NVRTC) did not load: {str(error).splitlines()[0]}\n"
            "Run `matmul-lab doctor` for the fix."
        ) from None
    return nvrtc


def version() -> tuple[int, int]:
    """NVRTC's version. Raises SetupError if there is no compiler."""
    _, major, minor = _library().nvrtcVersion()
    return major, minor


@functools.cache
def header_folders() -> tuple[Path, ...]:
    """Where CUDA's own headers are."""
    _library()
    from cuda.pathfinder import find_nvidia_header_directory

    folders = (find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc", "curand"))
    return tuple(dict.fromkeys(Path(folder) for folder in folders if folder))


def _standing_options() -> tuple[str, ...]:
    # A result taken from the driver's cache would come without the assembler's report.
    no_cache = ["--no-cache"] if version() >= (12, 9) else []
    int128 = ["--device-int128"] if sys.platform == "linux" else []
    includes = (f"-I{folder}" for folder in header_folders())
    return (*_DIALECT, _HARMLESS, *no_cache, *int128, *includes)


def _fetch(size_of: Callable[..., Any], get: Callable[..., Any], program: Any) -> bytes:
    buffer = bytearray(size_of(program)[1])
    if buffer:
        get(program, buffer)
    return bytes(buffer)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace").rstrip("\0")


class Nvrtc:
    """NVRTC as a Toolchain."""

    def identity(self) -> str:
        return f"NVRTC {version()} {_installation()}"

    def has_header(self, name: str) -> bool:
        return any(os.path.isfile(folder / name) for folder in header_folders())

    def compile(self, job: Job) -> Output:
        nv = _library()
        options = (*_standing_options(), *(text.format(job.arch) for text in _OPTIONS[job.build]))
        flags = [option.encode() for option in options]
        source = job.source.encode(errors="replace")
        _, program = nv.nvrtcCreateProgram(source, FILE.encode(), 0, [], [])
        try:
            for expression in job.expressions:
                nv.nvrtcAddNameExpression(program, expression.encode())
            (status,) = nv.nvrtcCompileProgram(program, len(flags), flags)
            return _output(program, status, job.expressions)
        finally:
            nv.nvrtcDestroyProgram(program)


@functools.cache
def _installation() -> str:
    """The version has no patch number, so the times at which the files were installed stand in."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = load_nvidia_dynamic_lib("nvrtc").abs_path
    installed = [Path(path).stat().st_mtime_ns for path in (library, *header_folders()) if path]
    return f"{installed} {_standing_options()} {list(_OPTIONS.values())}"


def _output(program: Any, status: Any, expressions: Sequence[str]) -> Output:
    nv = _library()
    log = _text(_fetch(nv.nvrtcGetProgramLogSize, nv.nvrtcGetProgramLog, program))
    if status.name in _NOT_THE_SOURCE:
        raise SetupError(f"The CUDA compiler (NVRTC) failed with {status.name}. {log}".strip())
    if status != nv.nvrtcResult.NVRTC_SUCCESS:
        return Output(False, log)
    return Output(
        True,
        log,
        _text(_fetch(nv.nvrtcGetPTXSize, nv.nvrtcGetPTX, program)),
        _fetch(nv.nvrtcGetCUBINSize, nv.nvrtcGetCUBIN, program),
        tuple(nv.nvrtcGetLoweredName(program, e.encode())[1].decode() for e in expressions),
    )


def assemble(ptx: str, arch: int) -> tuple[bytes, str]:
    """Turn PTX into machine code for `sm_<arch>`; return it with the assembler's report."""
    from cuda.bindings import nvjitlink as link

    options = [f"-arch=sm_{arch}", "-no-cache", "-verbose", "-Xptxas=-v"]
    handle = link.create(len(options), options)
    try:
        code = ptx.encode() + b"\0"
        link.add_data(handle, link.InputType.PTX, code, len(code), "kernel.ptx")
        link.complete(handle)
        image = bytearray(link.get_linked_cubin_size(handle))
        link.get_linked_cubin(handle, image)
        log = bytearray(link.get_info_log_size(handle))
        link.get_info_log(handle, log)
        return bytes(image), _text(bytes(log))
    except link.nvJitLinkError:
        log = bytearray(link.get_error_log_size(handle))
        link.get_error_log(handle, log)
        raise CompileError(_text(bytes(log)).strip()) from None
    finally:
        link.destroy(handle)
