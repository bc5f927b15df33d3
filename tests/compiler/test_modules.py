"""A module: its defines, templates and overloads, its constants, and what the devices are told."""

import os

import ml_dtypes
import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.compiler.cuda_cpp import compile_module

STORE = "\n__global__ void k(float* out) { *out = %s; }\n"
TEMPLATE = "template <class T, int N, int M = N + 1> __global__ void k(T* out) { *out = N * M; }\n"


def stored(kernel, dtype=np.float32):
    out = np.zeros(1, dtype)
    kernel[1, 1](out)
    return out[0]


@pytest.mark.parametrize(
    "before",
    [
        "#define N \\\n  2 /* two */",
        "constexpr int N = 2;\nconstexpr bool SMALL = N == 2;",
        "  static const int A = 1,\n  N =\n  (1 + 1), B = 3;",
        "namespace {\n  constexpr int N{2};\n}",
        "enum { FIRST, N = 2 };",
        "#ifndef N\n#define N 2\n#endif",
    ],
)
@pytest.mark.parametrize("value", [8, "2*4", "4 + 4", "1 << 3"])
def test_a_define_replaces_the_sources_value_and_moves_no_line(before, value):
    kernel = lab.compile(before + STORE % "64 / N")["k"]
    changed = kernel.with_defines(N=value)
    assert (stored(kernel), stored(changed)) == (32, 8)
    assert str(value) in changed.source and changed.source.count("\n") == kernel.source.count("\n")


@pytest.mark.parametrize("before", ["typedef float T;", "using T = float;", "#define T float"])
def test_a_type_can_be_given_as_text_or_as_a_dtype(before):
    kernel = lab.compile(before + "\n__global__ void k(T* out) { const int N = 2; *out = N; }")["k"]
    assert stored(kernel.with_defines(T="unsigned char", N=3), np.uint8) == 3
    assert stored(kernel.with_defines(T=np.float16), np.float16) == 2


def test_a_launcher_reads_an_expression_as_the_compiler_does():
    assert lab.check(lab.launcher("matmul/tiled", TILE="32 / 4"), shapes=[20])
    source = "#define A (1 << 3)\n#define B (A - 9)\nconst int C = sizeof(double) - A;" + STORE % 1
    assert compile_module(source, {}).constants("ABCD") == {"A": 8, "B": -1, "C": 0}


@pytest.mark.parametrize(
    "host",
    [
        "int main() { k<float, 2><<<1, 1>>>(0); }",
        "template __global__ void k<float, 2, 3>(float*);",
        "const int TWO = 2;\nusing real = float;\nint main() { k<real, TWO><<<1, 1>>>(0); }",
        "int main() { typedef float R; const int a = 1, b = a + 1; { k<R, b><<<1, 1>>>(0); } }",
        "template <class U, int W> void go() { constexpr int H{W / 2}; k<U, H><<<1, 1>>>(0); }\n"
        "int main() { go<float, 4>(); }",
        "namespace h { const int N = 2; void go() { k<float, N><<<1, 1>>>(0); } }",
        "#define GO(n) k<float, n><<<1, 1>>>(0)\nint main() { GO(2); }",
        "int main() { k<float, lib::size><<<1, 1>>>(0); k<float, 2><<<1, 1>>>(0); }",
        "#if 0\nvoid f() { k<int, 9><<<1, 1>>>(0); }\n#endif\nauto* p = k<float, 2>;",
    ],
)
def test_template_arguments_come_from_defines_then_launches_then_defaults(host):
    kernel = lab.compile(TEMPLATE + host)["k"]
    assert stored(kernel) == 6 and stored(kernel.with_defines(M=5)) == 10


def test_a_template_that_lacks_values_says_how_to_give_them():
    kernels = lab.compile(TEMPLATE + "__global__ void other(float* out) { *out = 1; }")
    assert stored(kernels["other"]) == 1
    with pytest.raises(lab.LaunchError, match=r'k.with_defines\(T="float", N=16\)'):
        stored(kernels["k"])
    with pytest.raises(lab.CompileError, match="`N` has no value"):
        kernels["k"].with_defines(T="float").resources()
    assert stored(kernels["k"].with_defines(T="float").with_defines(N=16)) == 16 * 17


@pytest.mark.parametrize("defines", [{"T": "flaot", "N": 1}, {"T": "flaot", "N": 1, "M": 1}])
def test_a_bad_template_argument_is_named(defines):
    with pytest.raises(lab.CompileError, match='"flaot" is undefined'):
        lab.compile(TEMPLATE, defines)


def test_the_arguments_choose_among_overloads():
    kernels = lab.compile("""
        namespace a { typedef int whole;
        static __global__ void k(whole* out) { *out = 1; }
        __global__ void k(float* out, int n = 0) { *out = 2; }
        __global__ void k(float* out) { *out = 3; } }
        namespace b { __global__ void k(float* out) { *out = 4; } }""")
    assert [stored(kernels["a::k"], np.int32), stored(kernels["a::k"])] == [1, 3]
    assert stored(kernels["b::k"]) == 4
    with pytest.raises(lab.LaunchError, match="suit none"):
        stored(kernels["a::k"], np.float64)


def test_which_kernels_share_a_module():
    source = "#define N 1\n#define M 1\n__global__ void f() {}\n__global__ void g() {}"
    first, second = (compile_module(source, {}).kernels for _ in range(2))
    changed = first["f"].with_defines({"N": 2}).with_defines({"M": 3}).module
    assert first["f"].module is first["g"].module is not second["f"].module
    assert first["g"].with_defines({"M": 3, "N": 2}).module is changed
    assert second["g"].with_defines({"M": 3, "N": 2}).module is not changed


def test_variables_are_described_and_have_one_symbol_in_every_build():
    module = compile_module(
        """struct Pair { short a; double b; };
        static __device__ int counts[4] = {0}, total;
        namespace n { static __constant__ float mask[2][3]; __device__ Pair pairs[2]; }
        namespace { __managed__ unsigned flag{0}; }
        __device__ float* address;
        const int not_one = 1;
        template <int N = 0> __global__ void k() { static int nor_this; nor_this = not_one; }""",
        {},
    )
    found = module.variables
    facts = {n: (v.space, v.size, v.dtype, v.shape, v.has_initializer) for n, v in found.items()}
    assert facts == {
        "counts": ("global", 16, "i4", (4,), True),
        "total": ("global", 4, "i4", (), False),
        "n::mask": ("const", 24, "f4", (2, 3), False),
        "n::pairs": ("global", 32, None, (2,), False),
        "flag": ("global", 4, "u4", (), True),
        "address": ("global", 8, None, (), False),
    }
    assert [(field.name, field.offset) for field in found["n::pairs"].fields] == [
        ("a", 0),
        ("b", 8),
    ]
    builds = [module.text(), module.kernels["k"].ptx(checking=True).text]
    for symbol in (variable.symbol for variable in found.values()):
        assert f"\0{symbol}\0".encode() in module.image(90)
        assert all(f" {symbol}" in ptx for ptx in builds) and f"_{os.getpid()}" not in symbol


def parameters(listed, before=""):
    source = f"#include <cuda_bf16.h>\n{before}\n__global__ void k({listed}) {{}}"
    return compile_module(source, {}).kernels["k"].parameters


def test_the_fields_of_a_struct():
    (whole,) = parameters(
        "const All all",
        """enum class Small : unsigned char { A = 200 }; enum Signed : short { B = -1 };
        struct Base { int base; }; struct Inner { half h[2][3]; };
        struct All : Base { const float* p; Inner inner[2]; dim3 d; Small s; Signed t;
                            union { int i; float f; }; static const int none = 0; };""",
    )
    assert whole.size == 64
    assert [(f.name, f.offset, f.dtype) for f in whole.fields] == [
        ("base", 0, "i4"), ("p", 8, "f4"), ("inner", 16, None), ("d", 40, None),
        ("s", 52, "u1"), ("t", 54, "i2"), ("i", 56, "i4"), ("f", 56, "f4"),
    ]  # fmt: skip
    _, pointer, inner, extent, *_ = whole.fields
    assert pointer.is_array and pointer.is_const and (inner.size, inner.shape) == (12, (2,))
    assert (inner.fields[0].dtype, inner.fields[0].shape) == ("f2", (2, 3))
    assert [field.name for field in extent.fields] == ["x", "y", "z"]


def test_the_element_types_of_parameters():
    bfloat16 = np.dtype(ml_dtypes.bfloat16)
    types = {"half": "f2", "half2*": "f2", "__nv_bfloat16": bfloat16, "__nv_bfloat162*": bfloat16}
    types |= {"uchar4*": "u1", "longlong2*": "i8", "double4*": "f8", "float (*)[2][3]": "f4"}
    types |= {"bool": "?", "size_t": "u8", "void*": None, "float**": None}
    assert [parameter.dtype for parameter in parameters(", ".join(types))] == list(types.values())


@pytest.mark.parametrize(
    ("type_", "taken", "refused"),
    [("uint4", "f2 f4 u1", ""), ("half2", "f2 u4", "f4"), ("__nv_bfloat16", "u2", "f2 f8")],
)
def test_a_packed_pointer_takes_raw_bits(type_, taken, refused):
    launch = lab.compile(f"#include <cuda_bf16.h>\n__global__ void k({type_}* p) {{}}")["k"][1, 1]
    for dtype in taken.split():
        launch(np.zeros(16, dtype))
    for dtype in refused.split():
        with pytest.raises(lab.LaunchError, match="needs an array of"):
            launch(np.zeros(16, dtype))
