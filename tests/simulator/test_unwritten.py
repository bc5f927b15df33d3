"""Shadow memory: what counts as written does not depend on what it holds."""

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel, traced

TYPES = """
struct Matrix { int width, height; char tag; const float* data; };
struct Bits { unsigned a : 3, b : 2, c : 9; };
struct Pair { float x, y; };
__device__ float first(Matrix m) { return m.data[0] + m.width; }
__device__ float tall(Matrix m) { return m.height + 1; }
__device__ Pair half_set(float x) { Pair p; p.x = x; return p; }
__global__ void f(const float* in, float* out) { int t = threadIdx.x;
"""
MATRIX = "Matrix m; m.width = 8; m.data = in; "


def faults(body):
    launch = kernel(f"{TYPES}{body} }}")[1, 4]
    return traced(launch, np.ones(4, np.float32), lab.empty(4)).faults


@pytest.mark.parametrize(
    "body",
    [
        MATRIX + "out[t] = first(m);",
        MATRIX + "Matrix copy = m, all[2]; all[t % 2] = copy; out[t] = first(all[t % 2]);",
        MATRIX + "__shared__ Matrix s[4]; s[t] = m; __syncthreads(); out[t] = first(s[3 - t]);",
        "Bits b; b.a = t; b.c = 1; out[t] = b.a + b.c;",
        "Bits b[2]; b[t % 2].b = t; out[t] = b[t % 2].b;",
        "Pair p = half_set(in[t]); out[t] = p.x;",
        "short s[2]; s[t % 2] = 0x7FF5; out[t] = s[t % 2];",
        "short s[2]; if (t < 2) s[0] = 0x7FF5; if (t < 2) out[t] = s[0];",
        "short d; d = in[t]; out[t] = d;",
        "__shared__ int s[4]; s[t] = 0x7FF57FF5; __syncthreads(); out[t] = s[3 - t];",
        "__shared__ char s[4]; s[t] = t; __syncthreads(); out[t] = *(int*)s;",
    ],
)
def test_no_false_alarm(body):
    assert faults(body) == []


@pytest.mark.parametrize(
    "body",
    [
        MATRIX + "out[t] = m.height;",
        MATRIX + "out[t] = tall(m);",
        MATRIX + "Matrix copy = m; out[t] = copy.tag + 1;",
        MATRIX + "__shared__ Matrix s[4]; s[t] = m; __syncthreads(); out[t] = tall(s[3 - t]);",
        "Bits b; b.a = t; out[t] = b.a + b.c;",
        "Pair p = half_set(in[t]); out[t] = p.y * 2;",
        "Pair p = half_set(in[t]); out[t] = p.y;",
        "__shared__ bool found; if (in[t] > 9) found = true; __syncthreads(); out[t] = found;",
        "__shared__ char s[4]; if (t) s[t] = t; __syncthreads(); out[t] = s[0];",
        "__shared__ char s[4]; if (t) s[t] = t; __syncthreads(); out[t] = *(int*)s;",
        "__shared__ unsigned s[4]; s[t] |= 1; out[t] = 0;",
        "unsigned char c[4]; c[0] = 1; out[t] = c[t];",
        "short d; out[t] = d;",
    ],
)
def test_unwritten_bytes_are_found(body):
    assert [fault.kind for fault in faults(body)] == ["uninitialized-read"]


@pytest.mark.parametrize(("c_type", "dtype"), [("char", "i1"), ("short", "i2"), ("int", "i4")])
def test_an_array_remembers_its_written_bytes_from_launch_to_launch(c_type, dtype):
    kernels = lab.compile(f"""
        __global__ void fill({c_type}* a) {{ a[threadIdx.x] = ({c_type})0x7FF57FF5; }}
        __global__ void copy(const {c_type}* a, {c_type}* b) {{
            b[threadIdx.x] = a[threadIdx.x]; }}""")
    a, b = lab.empty(8, dtype), lab.empty(8, dtype)
    with lab.trace() as t:
        kernels["fill"][1, 5](a)
        kernels["copy"][1, 5](a, b)
    uploaded = lab.to_device(lab.empty(8, dtype).get())
    assert not traced(kernels["copy"][1, 8], uploaded, b).faults
    assert not t.faults
    (fault,) = traced(kernels["copy"][1, 8], a, b).faults
    assert fault.thread == (5, 0, 0) and "only 5 of its 8" in " ".join(fault.message.split())
