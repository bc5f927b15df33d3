"""Expressions of a, b and c that between them use most instructions, with NumPy's answers."""

import functools
from fractions import Fraction as F

import numpy as np

from support import kernel


def _fma(a, b, c):
    exact = [F(float(x)) * F(float(y)) + F(float(z)) for x, y, z in zip(a, b, c, strict=True)]
    return np.array([float(value) for value in exact])


def _bits(a):
    return a.view(np.uint32)


# Exactly rounded, so that every device must give the same bits.
EXACT = {
    "int": {
        "a / b + a % b * 3": lambda a, b, c: np.trunc(a / b) + np.fmod(a, b) * 3,
        "a / 7 + a % 5": lambda a, b, c: np.trunc(a / 7) + np.fmod(a, 5),
        "(unsigned)a / 7u": lambda a, b, c: _bits(a) // 7,
        "min(a, b) + max(abs(c), 3)": lambda a, b, c: np.minimum(a, b) + np.maximum(abs(c), 3),
        "(a >> (b & 31)) ^ ((unsigned)c << (a & 15))": lambda a, b, c: (
            a >> (b & 31) ^ c << (a & 15)
        ),
        "(unsigned)a >> 3 & 0x1f0": lambda a, b, c: _bits(a) >> 3 & 0x1F0,
        "__popc(a) + __clz(b | 1)": lambda a, b, c: (
            np.bitwise_count(_bits(a)) + 31 - np.floor(np.log2(_bits(b | 1)))
        ),
        "__ffs(b)": lambda a, b, c: np.log2(b & -b) + 1,
        "__brev(__brev(a) >> 1)": lambda a, b, c: a << 1,
        "__mul24(a, b)": lambda a, b, c: a * b,
        "__mulhi(a * 65536, b * 65536)": lambda a, b, c: a * b,
        "(long long)a * 3000000000LL / 1000000007LL": lambda a, b, c: np.trunc(
            a * 3e9 / 1000000007
        ),
        "__byte_perm(a, b, 0x5410)": lambda a, b, c: a & 0xFFFF | b << 16,
        "__funnelshift_l(a, b, 8)": lambda a, b, c: b << 8 | a >> 24 & 255,
        "(signed char)a + (unsigned short)b": lambda a, b, c: a.astype("i1") + (b & 0xFFFF),
        "a < b && b < c ? a : -c": lambda a, b, c: np.where((a < b) & (b < c), a, -c),
        "__shfl_xor_sync(~0u, a, 5)": lambda a, b, c: a[np.arange(len(a)) ^ 5],
        "__shfl_sync(~0u, a, 3, 8)": lambda a, b, c: a[np.arange(len(a)) & ~7 | 3],
        "__shfl_up_sync(~0u, a, 2, 16)": lambda a, b, c: np.where(
            np.arange(len(a)) % 16 < 2, a, np.roll(a, 2)
        ),
        "__shfl_down_sync(~0u, a, 3)": lambda a, b, c: np.where(
            np.arange(len(a)) % 32 > 28, a, np.roll(a, -3)
        ),
        "__popc(__ballot_sync(~0u, a > 0))": lambda a, b, c: (
            (a > 0).reshape(-1, 32).sum(1).repeat(32)
        ),
        "__any_sync(~0u, a > 950)": lambda a, b, c: (a > 950).reshape(-1, 32).any(1).repeat(32),
        "__syncthreads_count(a > 0)": lambda a, b, c: (a > 0).reshape(-1, 128).sum(1).repeat(128),
    },
    "float": {
        "fmaf(a, b, c)": _fma,
        "a / b": lambda a, b, c: a / b,
        "sqrtf(fabsf(a))": lambda a, b, c: np.sqrt(abs(a)),
        "floorf(a) + ceilf(b) + truncf(c)": lambda a, b, c: np.floor(a) + np.ceil(b) + np.trunc(c),
        "roundf(a) + rintf(b)": lambda a, b, c: np.round(a) + np.rint(b),
        "fminf(a, fmaxf(b, c))": lambda a, b, c: np.minimum(a, np.maximum(b, c)),
        "copysignf(a, b)": lambda a, b, c: np.copysign(a, b),
        "(int)(a * 1e9f)": lambda a, b, c: np.trunc(a * np.float32(1e9)).clip(-(2**31), 2**31),
        "__saturatef(a)": lambda a, b, c: a.clip(0, 1),
        "isnan(sqrtf(a)) + 2 * isinf(b / 0.0f)": lambda a, b, c: (a < 0) + 2,
        "__half2float(__float2half(a))": lambda a, b, c: a.astype("f2"),
    },
    "double": {
        "fma(a, b, c)": _fma,
        "a / b": lambda a, b, c: a / b,
        "sqrt(fabs(a)) - floor(b)": lambda a, b, c: np.sqrt(abs(a)) - np.floor(b),
        "(float)a": lambda a, b, c: a.astype("f4"),
        "__shfl_xor_sync(~0u, a, 1)": lambda a, b, c: a[np.arange(len(a)) ^ 1],
    },
}
# These use the GPU's approximate instructions, and are right to within a few roundings.
_FUNCTIONS = {"exp": np.exp, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "atan": np.arctan}
CLOSE = {
    c_type: {
        **{f"{name}{f}(a)": lambda a, b, c, g=g: g(a) for name, g in _FUNCTIONS.items()},
        f"log{f}(fabs{f}(a))": lambda a, b, c: np.log(abs(a)),
        f"pow{f}(fabs{f}(a), b)": lambda a, b, c: abs(a) ** b,
        f"rsqrt{f}(fabs{f}(a))": lambda a, b, c: abs(a) ** -0.5,
        f"fmod{f}(a, b)": lambda a, b, c: np.fmod(a, b),
        f"sin{f}(a * 0x1p40{f})": lambda a, b, c: np.sin(a * 2.0**40),
    }
    for c_type, f in (("float", "f"), ("double", ""))
}
DTYPES = {"int": np.int32, "float": np.float32, "double": np.float64}
SIZE = 256


def cases(table):
    return [(c_type, expression) for c_type, rows in table.items() for expression in rows]


def inputs(c_type):
    rng = np.random.default_rng(1)
    if c_type == "int":
        return (rng.integers(1, 1000, (3, SIZE)) * rng.choice([-1, 1], (3, SIZE))).astype(np.int32)
    return (3 * rng.standard_normal((3, SIZE))).astype(DTYPES[c_type])


@functools.cache
def _kernel(c_type):
    """One kernel for all the expressions of a type, since compiling takes most of the time."""
    texts = [*EXACT[c_type], *CLOSE.get(c_type, ())]
    arms = "\n".join(f"case {n}: out[i] = {text}; break;" for n, text in enumerate(texts))
    return texts, kernel(f"""#include <cuda_fp16.h>
        typedef {c_type} V;
        __global__ void evaluate(int which, const V* x, const V* y, const V* z, V* out) {{
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            V a = x[i], b = y[i], c = z[i];
            switch (which) {{ {arms} }}
        }}""")


def launch(c_type, expression):
    texts, evaluate = _kernel(c_type)
    return functools.partial(evaluate[SIZE // 128, 128], texts.index(expression))
