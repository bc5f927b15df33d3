"""Programs as people write and save them, from Python, from a cell and from a terminal."""

import os
import subprocess
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import matmul_lab as lab
from matmul_lab import magic
from matmul_lab.errors import CompileError, InputError, Unsupported

LANGUAGE = r"""
#include <algorithm>
#include <iostream>
#include <numeric>
#include <omp.h>
#include <vector>
#define LAUNCH(kernel, ...) kernel<<<1, 4>>>(__VA_ARGS__)
namespace ops {
struct Plus { __host__ __device__ int operator()(int a, int b) const { return a + b; } };
template <typename T, int STEP, typename Op>
__global__ void apply(T* x, Op op) { x[threadIdx.x] = op(x[threadIdx.x], STEP); }
}
__device__ int lane() { return threadIdx.x % 32; }
__global__ void scale(int* x, int by) { x[lane()] *= by; }
__global__ void scale(int* x, float) { x[lane()] += 1000; }
extern "C" __global__ void __launch_bounds__(64) reverse(int* x) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[3 - threadIdx.x];
}
__global__ void bump(int& x) { ++x; }
template <int STEP> void add(int* d) { ops::apply<int, STEP><<<1, 4>>>(d, ops::Plus()); }
int main() {
    std::vector<int> x(4);
    std::iota(x.begin(), x.end(), 0);
    int* d;
    cudaMalloc((void**)&d, 16);
    cudaMemcpy(d, x.data(), 16, cudaMemcpyHostToDevice);
    add<1>(d), add<10>(d);
    LAUNCH(scale, d, 2);
    scale << <1, 4 >> > (d, 0.f);
    auto pointer = reverse;
    if (d) pointer<<<dim3(1), 16 >> 2, 16>>>(d);
    bump<<<1, omp_get_num_threads()>>>(d[3]);
    cudaThreadSynchronize();
    cudaMemcpy(x.data(), d, 16, cudaMemcpyDeviceToHost);
    std::for_each(x.begin(), x.end(), [](int value) { std::cout << value << "<<<"; });
    cudaFree(d);
}
"""

ECHO = """#include <stdio.h>
#define N 3
__global__ void say(int n) { printf("%d of %d\\n", n, N); }
int main(int count, char** words) {
\tint n = 0;
\tscanf("%d", &n);
\tsay<<<1, 1>>>(n);
\tcudaDeviceSynchronize();
\tfor (int i = 1; i < count; ++i) puts(words[i]);
\tif (n == 9) say<<<1, 2000>>>(n);
\treturn n == 5 ? 5 : 0;
}
"""


def command(*words, stdin="", cwd=None):
    line = [sys.executable, "-m", "matmul_lab", "run", *map(str, words)]
    return subprocess.run(line, input=stdin, cwd=cwd, capture_output=True, text=True)


def test_templates_overloads_macros_and_pointers_launch_the_right_kernel():
    run = lab.run(LANGUAGE)
    assert run and run.output == "1028<<<1026<<<1024<<<1023<<<"


def test_arguments_stay_text_and_stdin_and_defines_arrive():
    run = lab.run(ECHO, ["a b", "$(date)", 7], {"N": 8}, stdin="4")
    assert run.output == "4 of 8\na b\n$(date)\n7\n"


def test_a_file_saved_on_windows_runs_as_a_clean_one(tmp_path):
    path = tmp_path / "My Program.CU"
    path.write_bytes(ECHO.replace("\n", "\r\n").encode("utf-8-sig"))
    run = lab.run(path, stdin="9")
    assert run.output == "9 of 3\n" and run.faults[0].line == 10


def test_several_files_a_header_and_a_data_file(tmp_path, monkeypatch):
    files = {
        "include/api.h": '#pragma once\nvoid square(int* d);\nextern "C" int load(const char*);',
        "kernel.cu": '#include "api.h"\nstatic __global__ void k(int* d) { *d *= *d; }\n'
        "void square(int* d) { k<<<1, 1>>>(d); cudaFree(d + 1); }",
        "load.c": "#include <stdio.h>\nint load(const char* name) {"
        ' int new; fscanf(fopen(name, "r"), "%d", &new); return new; }',
        "main.cpp": '#include <cuda_runtime.h>\n#include <cstdio>\n#include "api.h"\n'
        'int main() { int* m; cudaMallocManaged(&m, 8); *m = load("n.txt"); square(m);'
        ' cudaDeviceSynchronize(); printf("%d", *m); }',
        "n.txt": "12",
    }
    (tmp_path / "include").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    run = lab.run(["main.cpp", "kernel.cu", "load.c"], include=["include"])
    assert run.output == "144" and "line 3 of kernel.cu" in run.faults[0].message


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("int main() {\nthis is not even C++;\n}", CompileError, r"2 \| this is not even"),
        ("__global__ void k() {}", CompileError, "no `main`"),
        ("struct S { static __global__ void k() {} };\nint main() {}", CompileError, "a member"),
        ("__global__ void k() {}\nint main() { k(); }", CompileError, "needs a grid and a block"),
        ("int main() { return threadIdx.x; }", CompileError, "Only device code"),
        ("int main() { cudaGraph_t g; cudaGraphCreate(&g, 0); }", Unsupported, "CUDA graphs"),
        (
            "#define OK(x) x\n__global__ void k() {}\nint main() { OK(k<<<1, 1>>>()); }",
            CompileError,
            "nothing to check",
        ),
        ("missing.cu", InputError, "no file"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_cause(source, error, words):
    with pytest.raises(error, match=words):
        lab.run(source)


def test_the_command_keeps_its_words_apart_and_passes_the_status_on(tmp_path):
    (path := tmp_path / "echo.cu").write_text(ECHO)
    done = command(path, "-D", "N=8", "--", "-D", stdin="5")
    assert (done.stdout, done.returncode) == ("5 of 8\n-D\n", 5)
    done = command(path, "-DN=8", stdin="9")
    assert (done.stdout, done.returncode) == ("9 of 8\n", 1) and "failed-launch" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_has_nowhere_to_go_is_not_the_programs_fault(tmp_path):
    (path := tmp_path / "echo.cu").write_text(ECHO)
    line = [sys.executable, "-m", "matmul_lab", "run", path]
    closed, pipe = os.pipe()
    os.close(closed)
    with open("/dev/full", "w") as full, open(pipe, "w") as broken:
        first, second = (
            subprocess.run(line, input="", stdout=out, stderr=subprocess.PIPE, text=True)
            for out in (full, broken)
        )
    assert (first.returncode, first.stderr.count("\n")) == (1, 1) and "No space" in first.stderr
    assert (second.returncode, second.stderr) == (141, "")


def test_a_cell_counts_its_own_first_line_and_shows_output_as_text(capsys):
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    magic.register(shell)
    shell.run_cell(f"%%cuda_program --stdin 9 '<b>'\n{ECHO}").raise_error()
    said = capsys.readouterr().out
    assert "9 of 3\n<b>" in said and "failed-launch on line 11" in said
    assert "&lt;b&gt;" in lab.run(ECHO, ["<b>"])._repr_mimebundle_()["text/html"]
    shell.run_cell(f"%%cuda\n{ECHO}").raise_error()
    assert "say" in shell.user_ns and "%%cuda_program" in capsys.readouterr().err


def test_an_argument_that_is_taken_for_a_file_is_told_where_it_goes(tmp_path):
    (tmp_path / "echo.cu").write_text(ECHO)
    assert "arguments follow `--`" in command("echo.cu", 100, cwd=tmp_path).stderr


def test_text_after_the_program_is_not_blamed_on_our_own_code():
    with pytest.raises(CompileError, match="line 2") as refusal:
        lab.run("int main() {}\n[13:05] me@host:~ [69] ./a.out\nx = 1000\n")
    assert "__lab" not in str(refusal.value)


def test_the_host_can_allocate_the_states_of_curand():
    """These are the sizes in cuRAND's own header."""
    sizes = "sizeof(curandState), sizeof(curandStateMRG32k3a_t), sizeof(curandStatePhilox4_32_10_t)"
    source = f'#include <curand_kernel.h>\nint main() {{ printf("%zu %zu %zu", {sizes}); }}'
    assert lab.run(source).output == "48 48 64"


def test_a_headers_name_may_have_spaces_around_it_as_in_visual_studio():
    source = """#include< iostream>
#include < vector >
__global__ void idle() {}
int main() { idle<<<1, 1>>>(); std::cout << std::vector<int>(2).size(); }"""
    assert lab.run(source).output == "2"


def test_host_code_has_libcus_arithmetic_for_grids_and_is_refused_the_rest():
    source = """#include <cuda/cmath>
__global__ void speak() { printf("%d ", gridDim.x); }
int main(int argc, char**) {
    speak<<<cuda::ceil_div(257, 256), 1>>>();
    cudaDeviceSynchronize();
    printf("%d %d", cuda::round_up(5, 4), cuda::round_down(5, 4));
    if (argc > 1) printf("%d", cuda::ilog2(8));
}"""
    assert lab.run(source).output == "2 2 8 4"
    with pytest.raises(Unsupported, match=r"line 7: .*`cuda::ilog2`"):
        lab.run(source, ["more"])
