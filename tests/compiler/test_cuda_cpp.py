import re

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.compiler.cuda_cpp import compile_module
from matmul_lab.gemm.sources import paths
from support import HOPPER, kernel

FILL = "#define VALUE 3\n__global__ void fill(int* out) {\n    out[threadIdx.x] = VALUE;\n}\n"
PROGRAM = """
#include <iostream>
#include <vector>
#include "util.h"
using namespace std;
#define CHECK(call) { if (call) { cerr << "} failed"; } }
typedef int number;
const int VALUE = 3;
constexpr int zero() { return 0; }
enum { OFFSET = zero() };
int* out;
class Timer { public: Timer() : times{0} {} vector<double> times; };
template <class V> void show(const vector<V>& v) { for (auto x : v) cout << x << '}'; }
namespace work {
__global__ void fill(number* __restrict__ out);
__global__ void __launch_bounds__(64) fill(number* __restrict__ out) {
    out[threadIdx.x + OFFSET] = std::max(VALUE, 1); }
}
#if 0
__global__ void unused(nonsense* x) { }
#endif
int main() { /* { */ CHECK(cudaMalloc(&out, 8)); work::fill<<<1, 2>>>(out); }
"""


def filled(fill):
    out = np.zeros(2, np.int32)
    fill[1, 2](out)
    return out.tolist()


@pytest.mark.parametrize(
    "source",
    [
        FILL,
        "\ufeff" + FILL,
        FILL.replace("\n", "\r\n"),
        FILL.replace(" ", "\u00a0"),
        FILL.replace("    ", "\t"),
        PROGRAM,
        FILL.replace("__global__", 'extern "C" __global__'),
        FILL.replace("__global__", "static __global__"),
        FILL.replace("#define VALUE 3", "template <int VALUE = 3>"),
        FILL.replace("#define VALUE 3", "template <int VALUE>")
        + "int main() { fill<3><<<1, 2>>>(0); }",
        FILL.replace("#define VALUE 3", "#ifndef VALUE\n#define VALUE 3 // three\n#endif"),
    ],
)
def test_sources_as_people_write_them(source):
    assert filled(kernel(source)) == [3, 3]
    assert filled(kernel(source).with_defines(VALUE=4)) == [4, 4]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "__global__ void f(int* x) {\nint i = threadIdx.x // 3;\nx[i] = 1; }",
            "^line 2: in C, `//` starts a comment",
        ),
        (
            "__global__ void f(int* x) {\nif (threadIdx.x // 3 < 2) {\nx[0] = 1;\n}\n}",
            "^line 2: in C, `//` starts a comment",
        ),
        ("__global__ void f(int* x) { // x = a // b;\nx[0] = y; // was 1;\n}", "^line 2: .*undef"),
        (FILL.replace("threadIdx", "threadidx"), "(?s)line 3: .*Did you mean `threadIdx`"),
        (FILL.replace("VALUE;", "VALUE"), "line 4: expected"),
        (FILL.replace("}", ""), "line 2: this `{` is never closed"),
        (FILL + "}", "line 5: this `}` closes nothing"),
        ("int three() { return 3; }\n" + FILL.replace("= VALUE", "= three()"), "__device__"),
        (FILL.replace("__global__", "_global_"), "no kernel"),
        (FILL + FILL, "line 6: .*already been defined"),
        (
            FILL.replace(
                "out[", "__shared__ int s[20000]; s[*out] = 1; __syncthreads(); *out = s[1]; out["
            ),
            "80,000 bytes of shared",
        ),
        ("x" * 600_000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_compile_errors_name_the_cause(source, message):
    with pytest.raises(lab.CompileError, match=message) as caught:
        lab.compile(source)
    assert "__lab" not in str(caught.value)


def test_a_define_that_the_source_lacks_is_refused():
    with pytest.raises(lab.CompileError, match="VALEU"):
        kernel(FILL).with_defines(VALEU=4)


def test_the_fingerprint_ignores_comments_and_spacing_only():
    def fingerprint(source, **defines):
        return compile_module(source, defines).kernels["fill"].fingerprint

    assert fingerprint(FILL) == fingerprint("// hi\n" + FILL.replace(" = ", "=/* x */"))
    assert fingerprint(FILL) == fingerprint(FILL, VALUE=3) != fingerprint(FILL, VALUE=4)


@pytest.mark.parametrize(
    "name",
    sorted(
        {n for n, path in paths().items() if path.suffix == ".cu"}
        - {*HOPPER, "float32/pieces_wgmma"}
    ),
)
def test_every_portable_file_compiles_for_a_t4(name):
    kernels = lab.load(name)
    assert name.split("/")[1] in kernels or "programs" in name
    needs_sm_80 = ("tensor/mma_stages", "attention/flash", "float32/tf32_product")
    oldest = "A100" if name in needs_sm_80 else "T4"
    assert all(each.resources(oldest).registers > 0 for each in kernels.values())


def test_every_header_is_compiled_with_some_file():
    sources = "".join(map(lab.source, paths()))
    headers = [path.name for path in paths().values() if path.suffix != ".cu"]
    headers.remove("array_io.cuh")  # host code for teachers, which test_program_check.py compiles
    assert headers and all(f'#include "{header}"' in sources for header in headers)


@pytest.mark.parametrize("name", HOPPER)
def test_hopper_kernels_neither_spill_nor_serialise(name):
    (program,) = compile_module(lab.source(name), {}).kernels.values()
    assert str(program.needs) == ("90" if name == "hopper/tma" else "90a")  # it has no wgmma
    report = program.cubin(90).log
    assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", report)) == {"0"}, report
    assert not re.search(r"C75\d\d|serializ", report), report


def test_occupancy_is_set_by_the_scarcest_resource():
    tiled = lab.load("matmul/tiled")["tiled"]
    full, hungry = tiled.resources("t4"), tiled.resources("T4", shared_bytes=22 * 1024)
    assert (full.shared_bytes, full.spill_bytes, full.occupancy) == (2048, 0, 1)
    assert (hungry.blocks_per_sm, hungry.occupancy, hungry.limited_by) == (2, 0.5, "shared memory")
    assert tiled.resources("H100", block=(4, 4)).limited_by == "blocks"
    with pytest.raises(lab.InputError, match="T4"):
        tiled.resources("Voodoo")


def test_spills_are_reported():
    greedy = kernel("""__global__ void __launch_bounds__(1024) f(float* a, int n) { float v[100];
        for (int i = 0; i < 100; ++i) v[i] = a[i * threadIdx.x];
        while (n--) { _Pragma("unroll") for (int i = 0; i < 100; ++i) v[i] *= v[(i + 7) % 100]; }
        for (int i = 0; i < 100; ++i) a[i] = v[i]; }""")
    assert greedy.resources("T4").spill_bytes > 0


def test_the_magic_counts_the_cells_own_lines_and_shows_no_traceback():
    from IPython.core.interactiveshell import InteractiveShell

    from matmul_lab import magic

    shell = InteractiveShell()
    magic.register(shell)
    shell.run_cell("%%cuda\n" + FILL)
    assert filled(shell.user_ns["fill"]) == [3, 3]
    error = shell.run_cell("%%cuda\n" + FILL.replace("= VALUE", "= oops")).error_in_exec
    (shown,) = error._render_traceback_()
    assert re.match('CompileError: line 4: identifier "oops"', shown)


def test_the_magic_says_that_main_was_not_run(monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell

    from matmul_lab import magic

    shell, said = InteractiveShell(), []
    monkeypatch.setattr(magic, "aside", said.append)
    magic.register(shell)
    shell.run_cell("%%cuda\n" + FILL + "int main() {}")
    assert said == [
        "Only the kernels were compiled. The host code was not run: main(). "
        "To run it, use %%cuda_program or lab.run."
    ]


def test_a_mistake_in_ptx_is_told_once():
    wrong = 'asm volatile("add.s32 %0, %0;" : "+r"(n));'
    with pytest.raises(lab.CompileError) as error:
        lab.compile(f"__global__ void k(int n) {{ {wrong} {wrong} }}")
    assert str(error.value).count("Arguments mismatch") == 1 and "line" not in str(error.value)
