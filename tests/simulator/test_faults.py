"""Small kernels for each form of fault, and their correct twins. `//!` marks the expected line."""

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel, operands, traced

HEAD = "__global__ void f(const float* in, float* out, int n) { int t = threadIdx.x;\n"
FAULTY = [
    ("out-of-bounds", "in[-1]", "out[t] = in[t - 1]; //!"),
    ("out-of-bounds", "in[-1]", "out[t] = in[threadIdx.x - 1]; //!"),
    ("out-of-bounds", "s[0][8]", "__shared__ float s[9][8];\ns[t / 8][t % 8 + 1] = 1; //!"),
    (
        "out-of-bounds",
        "a[4]",
        "float a[4], b[4] = {};\nfor (int i = 0; i <= 4; ++i) a[i] = b[0]; //!",
    ),
    ("out-of-bounds", "w[2]", "static __constant__ float w[2] = {1, 2};\nout[t] = w[t]; //!"),
    ("out-of-bounds", "no array", "float* p = n > 99 ? out : nullptr;\np[t] = 1; //!"),
    (
        "misaligned",
        "s[1]",
        "__shared__ __align__(8) float s[200];\n*(float2*)&s[2 * t + 1] = {}; //!",
    ),
    ("misaligned", "a[1]", "__align__(8) float a[4] = {};\nout[t] = *(double*)(a + 1); //!"),
    ("uninitialized-read", "a[1]", "float a[2]; a[0] = 1;\nout[t] = a[t % 2]; //!"),
    ("uninitialized-read", "`v`", "float v; if (t < 9) v = in[t];\nout[t] = v + 1; //!"),
    ("uninitialized-read", "`v`", "typedef float real; real u = 1, v;\nout[t] = v * u; //!"),
    ("uninitialized-read", "`v`", "float v; if (!t) v = 0;\nout[t] = v + in[t]; //!"),
    ("uninitialized-read", "`p`", "float* p;\np[t] = 1; //!"),
    ("uninitialized-read", "out[0]", "atomicAdd(out, in[t]); //!"),
    (
        "uninitialized-read",
        "lane",
        "if (t < 20) {\nfloat v = __shfl_down_sync(0xfffff, in[t], 8); //!\nout[t] = v + 1; }",
    ),
    ("race", "out[0]", "out[0] = t; //!"),
    ("race", "s[", "__shared__ float s[64]; s[t] = t; __syncwarp();\nout[t] = s[63 - t]; //!"),
    (
        "race",
        "s[",
        "__shared__ float s[64]; s[t] = t; __syncthreads(); out[t] = s[t ^ 1];\ns[t] = 0; //!",
    ),
    (
        "race",
        "atomically",
        "__shared__ int s; if (!t) s = 0; __syncthreads();"
        " atomicAdd(&s, 1);\nif (t == 63) out[0] = s; //!",
    ),
    ("race", "s on", "__shared__ float s; if (t) out[t] = s; __syncwarp();\nif (!t) s = 1; //!"),
    (
        "barrier-divergence",
        "waits at",
        "if (t < 32) {\n__syncthreads(); //!\n} else { out[t] = 1;\n__syncthreads(); //!\n}",
    ),
    ("barrier-divergence", "ended", "for (int i = t; i < 100; i += 64)\n__syncthreads(); //!"),
    ("barrier-divergence", "mask", "if (t < 16)\n__syncwarp(); //!\n__syncthreads();"),
    (
        "endless-loop",
        "iterations",
        "float s = 0;\nfor (int i = 0; i < n; i *= 2) //!\ns += in[t];\nout[t] = s;",
    ),
    ("endless-loop", "never leave", "for (int i = 0; i < n; i += t) //!\nout[t] = i;"),
    ("endless-loop", "steps over", "for (unsigned i = 0; i != n + 1; i += 2) //!\nout[t] = i;"),
    ("barrier-divergence", "own lane", "out[t] = __shfl_down_sync(0xff, in[t], 1); //!"),
    (
        "barrier-divergence",
        "ended",
        "for (int i = t; i < 70; i += 64)\n__syncthreads(); //!\nout[t] = __shfl_sync(~0u, t, 0);",
    ),
    (
        "race",
        "s[",
        "__shared__ int s[64]; s[t] = t; __syncwarp(0xffff << (t & 16));\nout[t] = s[t ^ 16]; //!",
    ),
    ("failed-assert", "assertion", "assert(t < 9); //!"),
]
CORRECT = [
    "__shared__ float s[64]; s[t] = t; __syncwarp(); out[t] = s[t ^ 1];",
    "__shared__ float s[64]; if (t % 2) { s[t] = 1; __syncwarp(); out[t] = s[t - 1]; }"
    " else { s[t] = 2; __syncwarp(); out[t] = s[t + 1]; }",
    "__shared__ char s[64]; s[t] = t; __syncthreads(); out[t] = s[63 - t];",
    "__shared__ float s[8][8]; (&s[0][0])[t] = t; __syncthreads(); out[t] = s[t % 8][t / 8];",
    "out[t] = t; __syncthreads(); float v = out[63 - t]; __syncthreads(); out[t] = v;",
    "out[0] = n;",
    "struct P { double a; int b; }; P p[2]; p[t % 2].a = p[t % 2].b = 1; P q = p[t % 2];"
    " out[t] = q.a;",
    "int i, j; float s, c; sincosf(t, &s, &c); for (i = 0; i < 2; ++i) j = i; out[t] = s + j;",
    "__shared__ int s[64]; s[t] = t; __syncwarp(0xffff << (t & 16)); out[t] = s[t ^ 8];",
    "float v; if (t % 32 == 0) v = in[t]; out[t] = __shfl_sync(~0u, v, 0);",
    "float4 v; v.x = v.y = v.z = t; float4 w = v; out[t] = w.x;",
    "for (int i = 0; i < 200; ++i) for (int j = 0; j < 2; ++j) out[t] = i;",
    "if (!t) out[0] = 0; __syncthreads(); atomicAdd(out, in[t]);",
    "float v; if (t < 9) v = in[t]; __syncthreads(); if (t < 9) out[t] = v;",
    "if (t < 8) { float v = in[t]; for (int d = 4; d; d /= 2) v += __shfl_down_sync(255, v, d);"
    " if (!t) out[0] = v; }",
    "__syncthreads(); if (t > 3) return; out[t] = 1;",
]


def run(body, blocks=1):
    launch = kernel(f"{HEAD}{body}\n}}")[blocks, 64]
    return traced(launch, np.ones(64, np.float32), lab.empty(64), 64)


@pytest.mark.parametrize(
    "body",
    [
        "__shared__ Two s[2]; put(s[1], n);",
        "extern __shared__ char raw[]; Two& s = *(Two*)raw; s.a[n] = 1;",
        "extern __shared__ Two s[]; s[0].a[n] = 1;",
        "Two* s = (Two*)out; s[n / 3].a[n] = 1;",
        "Two* s = (Two*)out + 1; s->a[n] = 1; Open* o = (Open*)out; o->data[n] = 1;",
    ],
)
def test_a_member_keeps_its_bounds_behind_a_pointer(body):
    f = kernel(f"""struct Two {{ float a[4], b[4]; }}; struct Open {{ float size, data[1]; }};
    __device__ void put(Two& two, int i) {{ two.a[i] = 1; }}
    __global__ void f(float* out, int n) {{ {body} }}""")[1, 1]
    assert not traced(f, lab.zeros(16), 3, shared_bytes=32).faults
    (fault,) = traced(f, lab.zeros(16), 4, shared_bytes=32).faults
    assert fault.kind == "out-of-bounds" and ".a[4], but" in fault.message


@pytest.mark.parametrize(("kind", "words", "body"), FAULTY)
def test_one_diagnosis_with_its_line_and_names(kind, words, body):
    (fault,) = run(body).faults
    assert fault.kind == kind
    assert "//!" in body.split("\n")[fault.line - 2]
    assert words in " ".join(fault.message.split("\n")[2:])


@pytest.mark.parametrize("body", CORRECT)
def test_no_false_alarm(body):
    t = run(body)
    assert t.faults == [] and t.caveats == []


@pytest.mark.parametrize("blocks", [2, 3000])
def test_a_barrier_does_not_order_two_blocks(blocks):
    body = (
        "if (!blockIdx.x) out[t] = 1; __syncthreads(); if (blockIdx.x == gridDim.x - 1) out[t] = 2;"
    )
    (fault,) = run(body, blocks).faults
    assert (fault.kind, fault.block) == ("race", (blocks - 1, 0, 0))
    assert "no barrier spans" in fault.message.replace("\n", " ")


def test_a_fault_in_a_helper_names_the_call():
    helper = "__device__ float at(const float* a, int i) { return a[i]; }\n"
    launch = kernel(helper + HEAD + "out[t] = at(in, t);\nout[t] += at(in, t + 1); }")[1, 64]
    (fault,) = traced(launch, np.ones(64, np.float32), lab.empty(64), 64).faults
    assert fault.line == 1 and "    4 | out[t] += at(in, t + 1)" in fault.message


def test_the_root_cause_comes_first():
    t = run("int i;\nout[t] = in[i + t];")
    assert t.faults[0].kind == "uninitialized-read"


def test_two_mistakes_give_two_diagnoses():
    t = run("float v = in[t + 1];\n__shared__ float s; s = v + t;")
    assert [(f.kind, f.line) for f in t.faults] == [("out-of-bounds", 2), ("race", 3)]


@pytest.mark.slow
def test_a_long_loop_is_not_an_endless_one():
    a, x, y = operands((2, 30_000), whole=True)
    assert not traced(lab.launcher("matvec/thread_per_row"), a, x, y).faults
    assert np.array_equal(y.get(), a @ x)


def test_an_ordinary_launch_raises_and_leaves_host_arrays_alone(simulator):
    out = np.zeros(64, np.float32)
    with pytest.raises(lab.KernelFault, match="out-of-bounds on line 2") as caught:
        kernel(HEAD + "out[t + 1] = 1; }")[1, 64](out.copy(), out, 64)
    assert caught.value.faults[0].thread == (63, 0, 0) and not out.any()


def test_threads_that_add_to_one_element_at_different_times_are_told_to_use_an_atomic():
    (fault,) = run(
        "out[t] = 0; __syncthreads();\nfor (int i = 0; i < 3; ++i) out[(t + i) % 64] += 1;"
    ).faults
    assert fault.kind == "race" and "Use atomicAdd" in " ".join(fault.message.split())
