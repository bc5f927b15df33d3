"""C++ that nvcc accepts compiles here, and does the same; what does not gets a true message."""

import math
import sys

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.compiler.cuda_cpp import compile_module
from matmul_lab.compiler.nvrtc import Nvrtc

KERNEL = "\n__global__ void k(double* out) { *out = %s; }\n"


def result(source, name="k", **defines):
    out = np.zeros(1)
    lab.compile(source, defines)[name][1, 1](out)
    return out[0]


SEVENS = {
    "a constant that only a pragma names": """constexpr int TURNS = 2;
        __global__ void k(double* out) {
            #pragma unroll TURNS
            for (int i = 0; i < 7 * blockDim.x; ++i) *out += 1; }""",
    "braces in both arms": """__global__ void k(double* out) {
        #ifdef GUARD
            if (threadIdx.x < 0) {
        #else
            if (true) {
        #endif
            *out = 7; } }""",
    "heads in both arms": """#define WIDE 1
        #if WIDE > 0 && defined(__CUDACC__)
        __global__ void k(double* out) {
        #elif 1
        __global__ void k(float* out) {
        #endif
        *out = 7; }""",
    "two mains": "#ifdef A\nint main() {\n#else\nint main(int, char**) {\n#endif\n}" + KERNEL % 7,
    "prose in a dead arm": "#if 0\nit's { not C++, #3\n#endif" + KERNEL % 7,
    "a macro makes it": "#define MAKE(n, v) __global__ void n(double* o) { *o = v; }\nMAKE(k, 7)",
    "a macro makes host code too": """#define BOTH(v) __global__ void k(double* o) { *o = v; } \\
            void run() { std::cout << v; k<<<1, 1>>>(0); }
        BOTH(7)""",
    "macros for braces": """#define OPEN namespace a {
        #define CLOSE }
        #define JOIN(a, b) a##b
        OPEN const int seven = 7; void host() {} CLOSE"""
    + KERNEL % "a::JOIN(sev, en)",
    "a macro for the qualifiers": """#ifdef __CUDACC__
        #define HD __host__ __device__ inline
        #else
        #define HD
        #endif
        HD int seven() { return 7; }"""
    + KERNEL % "seven()",
    "a raw string": KERNEL % 7 + 'int main() { puts(R"x(usage: )"\n it\'s {n\n#if\n)x"); }',
    "register": "__global__ void k(double* out) { register int n = 7; *out = n; }",
    "no space after a string": 'extern "C"__global__ void k(double* out) { *out = 7; }',
    "a trailing return type": "auto f() -> std::string { return {}; }" + KERNEL % 7,
    "member initializers": "struct T { T(); int a, b; };\nT::T() : a{1}, b{2} { puts(0); }"
    + KERNEL % 7,
    "a class with host methods": """#include <iostream>
        class Grid {
        public:
            __device__ Grid(int n) : n(n) {}
            Grid(const std::string& name) : n(name.size()) {}
            void show() const { std::cout << n; }
            friend std::ostream& operator<<(std::ostream& o, Grid g) { return o << g.n; }
            int size() const { return n; }
        private:
            int n;
        };"""
    + KERNEL % "Grid(7).size()",
    "a device lambda in host code": "void f() { thrust::for_each([] __device__ (int) {}); }"
    + KERNEL % 7,
    "a functor for a library": """#include <thrust/functional.h>
        struct Twice : thrust::unary_function<int, int> { __device__ int operator()(int); };"""
    + KERNEL % 7,
    "a host constant of a local's name": "const std::string out = 0;\nint main() {}" + KERNEL % 7,
    "host namespaces": "using namespace std::chrono;\nnamespace fs = std::filesystem;" + KERNEL % 7,
    "PyTorch": """#include <torch/extension.h>
        #define CHECK(x) TORCH_CHECK(x.is_cuda(), #x " must be on the GPU")
        torch::Tensor f(torch::Tensor a) { CHECK(a); return a; }
        PYBIND11_MODULE(NAME, m) { m.def("f", &f); }"""
    + KERNEL % 7,
    "half by way of cuBLAS": "#include <cublas_v2.h>" + KERNEL % "__half2float(half(7.0f))",
    "its own standard names": "typedef unsigned long uint64_t;\nconst double M_PI = 7;"
    + KERNEL % "M_PI * uint64_t(uint8_t(1))",
    "a constant infinity": "constexpr float LOW = -INFINITY;" + KERNEL % "fmaxf(LOW, 7)",
    "a test of a standard macro": "#if INT_MAX > 40000 && CUDA_VERSION > 9000\n#define N 7\n#endif"
    + KERNEL % "N",
    "whole numbers for <math.h>": KERNEL % "pow(2, 1u) + std::sqrt(9) + log2(4)",
    "a table of functions": """__device__ int less(int n) { return n - 1; }
        __device__ int (*table[2])(int) = {less, less};
        __device__ int (*one)(int){less};"""
    + KERNEL % "table[1](one(9))",
    "a test for nvcc": "#if defined(__NVCC__) && defined(__linux__)\n#define N 7\n#endif"
    + KERNEL % "N",
    "marked only where declared": "struct S { __device__ int f(); };\nint S::f() { return 7; }"
    + KERNEL % "S().f()",
    "a timer of a local's name": "class out { out() { cudaEventCreate(0); } };" + KERNEL % 7,
    "using namespace std": "#include <limits>\nusing namespace std;"
    + KERNEL % "min(7, numeric_limits<int>::max())",
}


@pytest.mark.parametrize("name", SEVENS)
def test_what_nvcc_accepts(name):
    with lab.trace() as trace:
        assert result(SEVENS[name]) == 7
    assert not trace.faults and not trace.caveats


def test_the_standard_names_have_their_values():
    values = {
        "DBL_EPSILON": sys.float_info.epsilon,
        "DBL_MIN": sys.float_info.min,
        "FLT_MAX": (2 - 2**-23) * 2**127,
        "FLT_MANT_DIG - FLT_MIN_EXP - FLT_MIN_10_EXP": 24 + 125 + 37,
        "M_E + M_SQRT2": math.e + math.sqrt(2),
        "HUGE_VAL": math.inf,
        "LLONG_MIN": -(2**63),
        "SIZE_MAX": 2**64,
        "UINT32_MAX + 1": 0,
        "SHRT_MIN + UCHAR_MAX * CHAR_BIT": -32768 + 255 * 8,
        "UINT64_C(1) << 40": 2**40,
        "offsetof(float4, z)": 8,
        "sizeof(std::uint_fast64_t) + sizeof(std::size_t)": 16,
        "std::numeric_limits<float>::lowest()": -(2 - 2**-23) * 2**127,
        "std::is_same_v<std::conditional_t<true, uintptr_t, int>, uint64_t>": 1,
        "std::max({1, 9, 3}) + std::min<size_t>(2, 5) + std::clamp(8, 0, 4)": 15,
        "sizeof(char[std::max(2, 3)])": 3,
        "std::sqrt(16.0f) + std::abs(-2) + std::round(0.6)": 7,
    }
    body = "".join(f"out[{i}] = {text};\n" for i, text in enumerate(values))
    out = np.zeros(len(values))
    lab.compile(f"__global__ void k(double* out) {{\n{body}}}")["k"][1, 1](out)
    assert dict(zip(values, out, strict=True)) == values


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('#include "sizes.h"' + KERNEL % "TILE", r"(?s)line 2: .*TILE.*sizes\.h was not found"),
        ('#include "kernels.cuh"\nint main() {}', r"(?s)no kernel.*kernels\.cuh was not found"),
        ("#include <vector>" + KERNEL % "std::vector<int>(1)[0]", "no `std::vector`"),
        ("__global__ void k();", "only the declaration of k"),
        ("#ifdef SOLVED" + KERNEL % 1 + "#endif", "an arm of an `#if` that is not compiled"),
        ("#if 1\n" + KERNEL % 1, "line 1: the #endif for this directive is missing"),
        ("#define F(a, b) a\n" + KERNEL % "F(1)", "line 3: too few arguments"),
        ("#error stop here" + KERNEL % 1, "line 1: #error directive: stop here"),
        ("__device__ int f();" + KERNEL % "f()", "no definition of it"),
        ("__global__ void k(int n) { if (n) k<<<1, 1>>>(n - 1); }", "dynamic parallelism"),
        (KERNEL % "__shfl_down(1, 1)", "__shfl_down_sync"),
        ("__device__ int unused() { return oops; }" + KERNEL % 1, "line 1: .*oops"),
        (
            "#include <cstdio>\nstruct S { std::string s; int n; };" + KERNEL % "S().n",
            'line 2: namespace "std" has no member "string"',
        ),
        (
            "#include <cstdio>\nstruct S { int n = 1; S() { n = oops; } };" + KERNEL % "S().n",
            "line 2: .*oops",
        ),
        (KERNEL % ("(" * 300), "more than 200 brackets"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_names_its_cause(source, message):
    with pytest.raises(lab.CompileError, match=message) as caught:
        lab.compile(source)
    assert "__lab" not in str(caught.value)


def test_a_header_is_blamed_only_for_what_it_could_cure():
    for source in ('#include "a.h"' + KERNEL % "1 +", "#include <stdio.h>" + KERNEL % "oops"):
        with pytest.raises(lab.CompileError) as caught:
            lab.compile(source)
        assert "not found" not in str(caught.value)


def test_what_was_left_out_is_said():
    assert lab.compile(KERNEL % 1).warnings == ""
    (line,) = lab.compile(KERNEL % 1 + "void go() {}\nint main() {}").warnings.splitlines()
    assert "not run: main(), go()" in line
    assert "line 2: `Twice` was left out" in lab.compile(SEVENS["a functor for a library"]).warnings


def test_what_only_a_macro_reveals_counts_in_the_fingerprint():
    def fingerprint(source):
        return compile_module(source, {}).kernels["k"].fingerprint

    for name in ("a macro makes it", "a macro for the qualifiers", "braces in both arms"):
        source = SEVENS[name]
        assert fingerprint(source) == fingerprint(f"// a note\n{source}")
        assert fingerprint(source) != fingerprint(source.replace("7", "8"))


def test_cub_and_cooperative_groups_have_checking_builds():
    kernel = compile_module(
        """#ifdef __NVCC__
        #include <cub/cub.cuh>
        #endif
        #include <cooperative_groups.h>
        __global__ void k(float* x) {
            typedef cub::BlockReduce<float, 64> Reduce;
            __shared__ typename Reduce::TempStorage room;
            cooperative_groups::this_thread_block().sync();
            *x = Reduce(room).Sum(x[threadIdx.x]) + uintptr_t(0);
        }
        int main() { cub::DeviceReduce::Sum(); }""",
        {},
    ).kernels["k"]
    assert "room" in [variable.name for variable in kernel.ptx(checking=True).variables]


@pytest.mark.parametrize(
    "statement",
    [
        "for (int j = 0, q; j < 2; j++) *out += q;",
        "if (int q; *out < 1) *out = q;",
        "int q, next = q + 1; *out = next;",
        "int pair[2] = {1, 2}, q; *out = q + pair[0];",
        "int one{1}, q; *out = q + one;",
        "int least = min(1, 2), q; *out = q + least;",
        "std::size_t q; *out = q;",
        "Box<int>::type q; *out = q;",
        "decltype(1 + 1) q; *out = q;",
        "switch (threadIdx.x) { case 0: int q; *out = q; }",
        "if (*out > 1) {} int q; *out = q;",
        "*out = [] { int q; return q; }();",
        "*out = Box<int>().get();",
        "DECLARE(q); *out = q;",
    ],
)
def test_an_unset_variable_is_seen_however_it_is_declared(simulator, statement):
    source = f"""#define DECLARE(name) int name
        template <class T> struct Box {{ typedef T type; __device__ T get() {{ T q; return q; }} }};
        __global__ void k(double* out) {{ {statement} }}"""
    with pytest.raises(lab.KernelFault) as caught:
        result(source)
    assert caught.value.faults[0].kind == "uninitialized-read"


def test_marks_leave_sound_declarations_alone():
    with lab.trace() as trace:
        assert (
            result("""typedef int Row[2];
            struct Fixed { const int n = 1; };
            __global__ void k(double* out) {
                Row row; Fixed fixed; struct Later; int a, b = (a = 2); volatile int c;
                __shared__ union { int n; float x; } both;
                for (float2 at; !*out; *out = 1) at.x = 0;
                int d = 1; d * a;
                switch (b) { case 1: int e; break; case 2: e = 1; c = e; }
                row[0] = both.n = 1;
                *out = row[0] + fixed.n + a + b + c;
            }""")
            == 7
        )
    assert not trace.faults and not trace.caveats


def test_a_header_of_curand_that_is_not_installed_comes_with_its_cure(monkeypatch):
    monkeypatch.setattr(Nvrtc, "has_header", lambda self, name: False)
    with pytest.raises(lab.CompileError, match=r"pip install .cuda-toolkit\[curand\]==1\d"):
        lab.compile("#include <curand_kernel.h>\n__global__ void f() { curandState state; }")


def test_a_subscript_as_python_writes_it_is_explained():
    module = lab.compile("__global__ void f(float* A, int row, int col) { A[row, col] = 1; }")
    assert "one flat index" in module.warnings
