"""Have clang's optimiser do much what NVRTC's does, so that counts and predictions agree."""

import re

# Inline every call, and unroll far more than is usual. Move no load away from its neighbours, with
# which it could share an instruction.
_OF_LLVM = (
    "-inline-threshold=100000",
    "-unroll-threshold=1000",
    "-unroll-partial-threshold=200",
    "-scev-cheap-expansion-budget=24",
    "-pragma-unroll-threshold=1000000",
    "-unroll-max-count=4",
    "-sink-common-insts=false",
    "-instcombine-code-sinking=false",
)
OPTIONS = ("-O3", "-funroll-loops", *(word for option in _OF_LLVM for word in ("-mllvm", option)))

_THREAD_X = re.compile(r"^  (%[\w.]+) = call .*@llvm\.nvvm\.read\.ptx\.sreg\.tid\.x\(\)(.*)$", re.M)
_TWO_BRANCHES = re.compile(r"@(%p\d+) bra\s+(\S+);\s+bra\.uni\s+(\S+);")
_PRIVATE_VARIABLE = re.compile(r"= internal (?=addrspace\([14]\) externally_initialized)")


def _masked(found: re.Match[str]) -> str:
    """Knowing how small `threadIdx.x` is, clang turns `t / 16 * 8 + 7` into `t >> 1 | 7`.

    That address has nothing in common with its neighbours', so they would not share a wide load.
    A mask that it must keep prevents this.
    """
    result, place = found.groups()
    whole = f"%lab.whole.{result[1:]}"
    read = 'call i32 asm "mov.u32 $0, %tid.x;", "=r"() nounwind willreturn memory(none)'
    return f"  {whole} = {read}{place}\n  {result} = and i32 {whole}, 1023{place}"


def prepared(ir: str) -> str:
    """The IR for the optimiser. Of its debugging information, only the line numbers are left."""
    ir = _PRIVATE_VARIABLE.sub("= ", ir)  # the host may read a `static` one that no kernel does
    ir = ir.replace("emissionKind: FullDebug", "emissionKind: DebugDirectivesOnly")
    return _THREAD_X.sub(_masked, re.sub(r"^ +#dbg_.*\n", "", ir, flags=re.M))


def with_plain_loops(ptx: str) -> str:
    """End a loop with one branch back, and not with a branch out and then a jump back."""

    def turned(found: re.Match[str]) -> str:
        test, out, back = found.groups()
        is_loop = ptx.rfind(f"{back}:", 0, found.start()) >= 0
        return f"@!{test} bra {back};\n\tbra.uni {out};" if is_loop else found[0]

    return _TWO_BRANCHES.sub(turned, ptx)
