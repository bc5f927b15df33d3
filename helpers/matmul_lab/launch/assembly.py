"""`kernel.show_assembly`: compile a kernel for a named GPU, and list what it became."""

import dataclasses

from ..compiler import choice, disassembly, recorded
from ..compiler.cuda_cpp import CudaModule
from ..compiler.program import Program
from ..compiler.toolchain import Build
from ..errors import InputError
from ..results.assembly import Assembly
from ..runtime import specs

_NO_MACHINE_CODE = "Only NVIDIA's compiler makes machine code, and the compiler here is clang."


def assembly_of(program: Program, gpu: str) -> Assembly:
    """A program's PTX and machine code for a GPU, which need not be here."""
    spec = specs.named(gpu)
    if not program.needs.runs_on(spec.arch):
        raise InputError(program.needs.refusal(program.name, f"the {spec.name}", spec.arch))
    is_clang = choice.is_clang()
    if is_clang and (found := recorded.assembly(program, spec.name)):
        return found
    ptx, disassembler = program.ptx(), None if is_clang else disassembly.disassembler()
    if isinstance(program.module, CudaModule):  # where `#if __CUDA_ARCH__` can change the PTX
        ptx = dataclasses.replace(ptx, text=program.module.build_for(Build.MACHINE, spec.arch).ptx)
    machine_code = (
        disassembly.machine_statements(disassembler, program.cubin(spec.arch), ptx.file)
        if disassembler
        else None
    )
    statements = disassembly.ptx_statements(ptx)
    origin = _NO_MACHINE_CODE if is_clang else ""
    return Assembly(program.name, program.source, spec.name, statements, machine_code, origin)
