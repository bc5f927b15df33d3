"""Kernels that work out many expressions, or many PTX instructions, for the same operands."""

import itertools
import re

import numpy as np

from .cases import Case

BLOCK = 64
CASTS = """
typedef unsigned long long u64;
template <class T> __device__ u64 bits(T value) {
    if constexpr (sizeof(T) == 1) return *(unsigned char*)&value;
    else if constexpr (sizeof(T) == 2) return *(unsigned short*)&value;
    else if constexpr (sizeof(T) == 4) return *(unsigned*)&value;
    else return *(u64*)&value;
}
template <class T> __device__ T from_bits(u64 word) { return *(T*)&word; }
"""
_REGISTERS = {16: ("unsigned short", "h"), 32: ("unsigned", "r"), 64: ("u64", "l")}


def headers(text):
    needs = {"cuda_fp16.h": "half", "cuda_bf16.h": "bfloat16", "mma.h": "wmma"}
    return "".join(f"#include <{header}>\n" for header, word in needs.items() if word in text)


def forms(*patterns):
    """Every way to choose among the options in brackets: `add[|.sat]` is `add` and `add.sat`."""
    texts = []
    for pattern in patterns:
        parts = re.split(r"\[(.*?)\]", pattern)
        options = [part.split("|") if i % 2 else [part] for i, part in enumerate(parts)]
        texts += map("".join, itertools.product(*options))
    return texts


def statements(name, c_type, operands, rows, setup=""):
    """`rows` gives each label a statement, which leaves its result in `*out`."""
    body = "\n".join(f"    {{ {statement} }} out += count;" for statement in rows.values())
    source = f"""{headers(c_type + body)}{CASTS}
typedef {c_type} T;
__global__ void evaluate(const u64* in, u64* out, u64* scratch, int count) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T a = from_bits<T>(in[i]), b = from_bits<T>(in[count + i]), c = from_bits<T>(in[2 * count + i]);
    unsigned n = in[count + i], m = in[2 * count + i];
    {setup}
    out += i;
{body}
}}"""
    count = operands.shape[1]
    assert count % BLOCK == 0, name

    def run(kernels):
        out, scratch = np.zeros((len(rows), count), np.uint64), np.zeros(2 * count, np.uint64)
        kernels["evaluate"][count // BLOCK, BLOCK](operands.copy(), out, scratch, count)
        return out

    return Case(name, source, tuple(rows), run)


def expressions(name, c_type, operands, *patterns):
    """C++ expressions of `a`, `b` and `c`. `n` and `m` are the low words of `b` and `c`."""
    rows = {text: f"*out = bits({text});" for text in forms(*patterns)}
    return statements(name, c_type, operands, rows)


def ampere_expressions(name, c_type, operands, *patterns):
    """The same, compiled for sm_80, because of one instruction that sm_75 does not have."""
    guarded = "\n#if __CUDA_ARCH__ >= 800\n*out = bits({});\n#endif\n"
    rows = {text: guarded.format(text) for text in forms(*patterns)}
    setup = 'asm volatile("max.NaN.f32 %0, %0, %0;" : "+r"(m));'
    return statements(name, c_type, operands, rows, setup)


def atomics(name, c_type, operands, *patterns):
    """What each call leaves at `p`, which held `a`, and what it returns, in both memories."""
    setup = f"""__shared__ u64 cells[{BLOCK}];
    T *global = (T*)(scratch + i), *shared = (T*)(cells + threadIdx.x);"""
    uses = {
        "leaves": "{}; *out = bits(*p);",
        "leaves, if its result is used": "scratch[count + i] = bits({}); *out = bits(*p);",
        "returns": "*out = bits({});",
    }
    rows = {
        f"{call} in {space} memory {use}": f"T* p = {space}; *p = a; {statement.format(call)}"
        for call in forms(*patterns)
        for space in ("global", "shared")
        for use, statement in uses.items()
    }
    return statements(name, c_type, operands, rows, setup)


def _assembly(text, width):
    """One `asm` statement, which leaves the instruction's result in `*out`."""
    if " p" in text:
        text = f"setp.ne.u32 q, m, m; {text}; selp.u32 d32, 1, 0, p; @q add.u32 d32, d32, 2"
    if re.search(r"\bs\b", text):
        text = f"setp.lt.u32 s, m, n; {text}"
    result, letter = _REGISTERS[int(re.search(r"\bd(16|32|64)\b", text)[1])]
    places = {"a": "%1", "b": "%2", "c": "%3", "n": "%4", "m": "%5", "z": "%6"}
    text = re.sub(r"(?<= )(d\d\d|[abcnmz])\b", lambda name: places.get(name[0], "%0"), text)
    own = _REGISTERS[width][1]
    inputs = f'"{own}"(a), "{own}"(b), "{own}"(c), "r"(n), "r"(m), "{own}"(z)'
    code = f'"{{ .reg .pred p, q, s; {text}; }}"'
    return f'{result} d = 0; asm({code} : "={letter}"(d) : {inputs}); *out = d;'


def instructions(name, width, operands, *patterns):
    """PTX instructions on registers of this width, with operands as in `expressions`.

    `z` is `b`, or 1 where that is 0, and `s` is a predicate. The result is `d16`, `d32` or `d64`,
    or the predicates `p` and `q`, which are stored as `p + 2 * q`.
    """
    rows = {text: _assembly(text, width) for text in forms(*patterns)}
    return statements(name, _REGISTERS[width][0], operands, rows, "T z = b ? b : 1;")
