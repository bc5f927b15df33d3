"""NVIDIA's run-time compiler and linker. Neither needs a GPU or a driver."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import CompileError, SetupError

FILE = "kernel.cu"


@dataclass(frozen=True)
class Output:
    """The result of one run of the compiler."""

    ok: bool
    log: str
    ptx: str = ""
    cubin: bytes = b""
    symbols: tuple[str, ...] = ()  # the PTX name of each expression asked for


@functools.cache
def _library() -> Any:
    if sys.platform == "darwin":
        raise SetupError(
            "NVIDIA's CUDA compiler does not exist for macOS, so no kernel can run here. "
            "Lesson 01 needs none; take the other lessons in Google Colab or on a Linux machine."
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
def _standing_options() -> tuple[str, ...]:
    # A result taken from the driver's cache would come without the assembler's report.
    no_cache = ["--no-cache"] if version() >= (12, 9) else []
    from cuda.pathfinder import find_nvidia_header_directory

    folders = [find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc")]
    # Constexpr functions and the methods of a struct may then go without `__device__`.
    dialect = ("--std=c++17", "-default-device")
    return (*dialect, *no_cache, *(f"-I{folder}" for folder in folders if folder))


def _fetch(size_of: Callable[..., Any], get: Callable[..., Any], program: Any) -> bytes:
    buffer = bytearray(size_of(program)[1])
    if buffer:
        get(program, buffer)
    return bytes(buffer)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace").rstrip("\0")


def run(
    source: str,
    options: Sequence[str],
    expressions: Sequence[str] = (),
    headers: Mapping[str, str] | None = None,
) -> Output:
    """Compile `source`, which may include `headers`, and look up each C++ expression's symbol."""
    nv = _library()
    flags = [option.encode() for option in (*_standing_options(), *options)]
    names = [name.encode() for name in headers or {}]
    texts = [text.encode() for text in (headers or {}).values()]
    _, program = nv.nvrtcCreateProgram(source.encode(), FILE.encode(), len(names), texts, names)
    try:
        for expression in expressions:
            nv.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nv.nvrtcCompileProgram(program, len(flags), flags)
        log = _text(_fetch(nv.nvrtcGetProgramLogSize, nv.nvrtcGetProgramLog, program))
        if status != nv.nvrtcResult.NVRTC_SUCCESS:
            return Output(False, log)
        return Output(
            True,
            log,
            _text(_fetch(nv.nvrtcGetPTXSize, nv.nvrtcGetPTX, program)),
            _fetch(nv.nvrtcGetCUBINSize, nv.nvrtcGetCUBIN, program),
            tuple(nv.nvrtcGetLoweredName(program, e.encode())[1].decode() for e in expressions),
        )
    finally:
        nv.nvrtcDestroyProgram(program)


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
