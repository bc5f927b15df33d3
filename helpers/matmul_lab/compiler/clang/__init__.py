"""clang as a Toolchain, for a machine that has no NVRTC, such as a Mac.

It is made to answer as NVRTC does, so that nothing else need know which compiler there is. Each
job has two runs: from the source to LLVM's intermediate representation (IR), and from that to PTX.
In between, the IR is changed wherever the simulator would otherwise see a difference: by `copies`
and `parameters`, and then by `optimising`, or by `scalars` and `subscripts` for a checking build.
`log` rewords the messages, and `assembler` stands in for NVIDIA's. `include/` has our own headers.
"""

import functools
import hashlib
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...errors import CompileError, SetupError
from .. import zig
from ..messages import NAMES
from ..toolchain import FILE, Build, Job, Output
from . import assembler, clusters, copies, log, optimising, parameters, scalars, subscripts

_FOLDER = Path(__file__).parent
_HEADERS = _FOLDER / "include"
_MOST_SECONDS = 120
_OPTIMISED = (Build.OPTIMISED, Build.MACHINE)
# What clang says of a kernel that is declared before it is defined, if it was told to be lenient.
_DECLARED_TWICE = "attributes are not compatible"
_SYMBOL = "__lab_symbol"
_SYMBOL_IN_IR = re.compile(rf'^@{_SYMBOL}(\d+) = [^@\n]*@"?([\w$.]+)', re.M)
_SYMBOL_IN_PTX = re.compile(rf"^.*\.global .* {_SYMBOL}\d+ = .*\n", re.M)

# These are options of clang's inner program, `-cc1`, which looks for no CUDA toolkit.
_TARGET = (
    "-cc1 -triple nvptx64-nvidia-cuda -target-cpu sm_{} -target-feature +ptx87 -dwarf-version=2"
)
# The host is said to be Linux everywhere, so that `long` has 64 bits and names are spelt alike.
_FRONT = """-x cuda -fcuda-is-device -aux-triple x86_64-unknown-linux-gnu -target-sdk-version=12.0
    -std=c++17 -fgnuc-version=4.2.1 -nostdsysteminc -nobuiltininc -fno-rtti -fno-threadsafe-statics
    -emit-llvm -disable-llvm-passes -debug-info-kind=standalone
    -fdebug-compilation-dir=. -relaxed-aliasing -fno-strict-return -fno-finite-loops
    -fno-jump-tables
    -fdiagnostics-show-category name
    -fno-caret-diagnostics -fno-spell-checking -ftemplate-backtrace-limit=0 -ferror-limit 20
    -Wuninitialized -Wno-comment -Wno-c++11-narrowing -Wno-register -Wno-parentheses
    -Wno-cuda-compat -Werror=vla"""
_BACK = "-x ir -S -fno-dwarf-directory-asm -fno-verbose-asm -ffp-contract=fast -w"


def _run(options: Sequence[str], text: str) -> tuple[str | None, str]:
    """What clang makes of a text, or None if it is faulty; and its messages."""
    command = [str(zig.executable()), "clang", *options, "-o", "-", "-"]
    try:
        done = subprocess.run(
            command, input=text.encode(errors="replace"), capture_output=True, timeout=_MOST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"The kernels took over {_MOST_SECONDS} s to compile.") from None
    except OSError as error:
        raise SetupError(f"The compiler (clang, of the package ziglang) failed: {error}") from None
    made, said = (
        raw.decode(errors="replace").replace("\r\n", "\n") for raw in (done.stdout, done.stderr)
    )
    if done.returncode and "error" not in said:
        raise SetupError(f"The compiler (clang) stopped with status {done.returncode}. {said}")
    return None if done.returncode else made, said


def _whole_source(job: Job, is_lenient: bool) -> str:
    """If it `is_lenient`, a function needs no `__device__`. A variable points to each kernel."""
    named = (
        f"constexpr auto __lab_kernel{number} = {expression}; "
        f"__attribute__((device, nodebug)) auto {_SYMBOL}{number} = __lab_kernel{number};"
        for number, expression in enumerate(job.expressions)
    )
    begin, end = (
        f"#pragma clang force_cuda_host_device {w}" * is_lenient for w in ("begin", "end")
    )
    source = ["#include <prelude.h>", begin, f'#line 1 "{FILE}"', job.source, "", end]
    return "\n".join([*source, f'#line 1 "{NAMES}"', *named])


def _changed_ir(ir: str, build: Build) -> str:
    ir = copies.widened(parameters.by_address(ir), is_optimised=build in _OPTIMISED)
    if build is Build.CHECKING:
        return scalars.in_registers(subscripts.spelt_out(ir))
    return optimising.prepared(ir) if build in _OPTIMISED else ir


def _changed_ptx(ptx: str, build: Build) -> str:
    ptx = _SYMBOL_IN_PTX.sub("", ptx)
    if build is Build.CHECKING:
        return subscripts.chained(ptx)
    return optimising.with_plain_loops(ptx) if build in _OPTIMISED else ptx


@functools.cache
def _identity() -> str:
    """Our own code and headers shape an output too."""
    ours = hashlib.sha256()
    for path in sorted([*_FOLDER.glob("*.py"), *filter(Path.is_file, _HEADERS.rglob("*"))]):
        ours.update(path.read_bytes())
    return f"clang of ziglang {zig.version()} {ours.hexdigest()}"


class Clang:
    """It makes PTX, and no machine code."""

    def identity(self) -> str:
        return _identity()

    def has_header(self, name: str) -> bool:
        return (_HEADERS / name).is_file()

    def compile(self, job: Job) -> Output:
        is_optimised = job.build in _OPTIMISED
        common = [*_TARGET.format(job.arch).split(), *(optimising.OPTIONS if is_optimised else ())]
        front = [*common, *_FRONT.split(), f"-I{_HEADERS}"]
        ir, said = _run(front, _whole_source(job, is_lenient=True))
        if _DECLARED_TWICE in said:
            ir, said = _run(front, _whole_source(job, is_lenient=False))
        said = log.reworded(said, job.expressions)
        if ir is None:
            return Output(False, said)
        symbols = dict(_SYMBOL_IN_IR.findall(ir))

        ptx, refusal = _run([*common, *_BACK.split()], _changed_ir(ir, job.build))
        if ptx is None:
            return Output(False, log.first_error(refusal))
        ptx = clusters.declared(_changed_ptx(ptx, job.build), ir)

        if job.build in (Build.QUERY, Build.MACHINE) and (why := assembler.refusal(ptx, job.arch)):
            return Output(False, why)
        said += assembler.report(ptx) if job.build is Build.MACHINE else ""
        return Output(True, said, ptx, b"", tuple(symbols[str(n)] for n in range(len(symbols))))
