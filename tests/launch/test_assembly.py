"""`kernel.show_assembly`: instructions are traced to the right lines, and shown safely."""

import re

import numpy as np
import pytest

import matmul_lab as lab
import timed_launches
from matmul_lab.compiler import disassembly
from matmul_lab.display import notebook
from matmul_lab.launch.assembly import assembly_of
from matmul_lab.results.assembly import NO_LINE

SOURCE = """#include <cuda_fp16.h>
__device__ float square(float x) { return x * x; }
__device__ __noinline__ double twice(double x) { return x + x; }
__global__ void mixed(const half* a, float* b, double* c) {
    __shared__ float tile[32];  // <b>not bold</b> & so on
    tile[threadIdx.x] = square(__half2float(a[threadIdx.x]));
    __syncthreads();
    b[threadIdx.x] = 1 / tile[31 - threadIdx.x];
    c[threadIdx.x] = twice(threadIdx.x);
#if __CUDA_ARCH__ >= 800
    atomicAdd(b + 99, 1.0f);
#endif
}
__global__ void other(int* x) { *x = __shfl_down_sync(~0u, *x, 1); }
"""


def listing(kernel, gpu="H100"):
    return assembly_of(kernel._definition.program_for(None), gpu)


def lines_of(statements, pattern):
    return {statement.line for statement in statements if re.search(pattern, statement.text)}


def markup(shown):
    return shown._repr_mimebundle_()["text/html"]


@pytest.fixture(scope="module")
def mixed():
    return lab.compile(SOURCE)["mixed"]


@pytest.mark.parametrize(
    ("ptx", "machine", "line"),
    [
        (r"ld\.global", "LDG", 6),
        (r"st\.shared", "STS", 6),
        (r"bar\.sync", "BAR", 7),
        (r"ld\.shared", "LDS", 8),
        (r"cvt\.f32\.f16", "HADD2.F32", 6),  # from a header, so it counts for its caller
        (r"add\.f64", "DADD", 3),  # in a function that is not inlined
        (r"atom\.global", "RED", 11),
    ],
)
def test_an_instruction_goes_to_its_line(mixed, ptx, machine, line):
    found = listing(mixed)
    assert lines_of(found.ptx, ptx) == lines_of(found.machine_code, machine) == {line}


def test_an_inlined_function_keeps_its_own_line(mixed):
    found = listing(mixed)
    assert lines_of(found.ptx, r"mul\.f32") == lines_of(found.machine_code, "FMUL") == {2}


def test_the_compilers_routines_belong_to_no_line(mixed):
    assert lines_of(listing(mixed).machine_code, "MUFU.RCP") == {8, NO_LINE}
    assert "routines that the compiler adds" in repr(mixed.show_assembly())


def test_other_kernels_and_padding_are_left_out(mixed):
    found = listing(mixed)
    assert not lines_of(found.ptx + found.machine_code, "shfl|SHFL|NOP")


def test_a_branch_names_an_address_of_the_listing(mixed):
    texts = [statement.text for statement in listing(mixed).machine_code]
    targets = {text.split()[-1] for text in texts if re.search("BRA|CALL", text)}
    assert targets and targets <= {text.split()[0] for text in texts}


def test_both_columns_are_for_the_named_gpu(mixed):
    found = listing(mixed, "t4")
    assert not lines_of(found.ptx + found.machine_code, r"atom\.|RED")


def test_each_line_shows_its_count_and_common_opcodes_are_explained(mixed):
    text, code = repr(mixed.show_assembly()), listing(mixed).machine_code
    counts = {int(n): int(count) for count, n in re.findall(r"^ *(\d+) +(\d+) \|", text, re.M)}
    assert counts[8] == sum(statement.line == 8 for statement in code) > 0
    assert re.search(r"\d+  FFMA +float32 multiply-add", text)


def test_the_html_is_escaped_and_long_code_is_folded(mixed):
    page = markup(mixed.show_assembly())
    assert "&lt;b&gt;not bold&lt;/b&gt; &amp; so on" in page
    states = {
        number: state
        for state, number in re.findall(r"<details( open)?>.*?>\d+</span>.*?>(\d*)</span>", page)
    }
    assert (states["7"], states["8"]) == (" open", "")


def test_nbval_compares_only_a_summary(mixed, monkeypatch):
    monkeypatch.setattr(notebook, "in_notebook", lambda: True)
    bundle = mixed.show_assembly("h200")._repr_mimebundle_()
    assert bundle["text/plain"] == "mixed, for the H200"
    assert bundle["text/html"].startswith(notebook.VARIES[0])


def test_with_no_disassembler_the_ptx_is_shown_with_the_way_to_get_it(mixed, monkeypatch):
    monkeypatch.setattr(disassembly, "DISASSEMBLER", "a-package-that-is-not-installed")
    monkeypatch.setenv("PATH", "")
    shown = mixed.show_assembly()
    for form in (repr(shown), markup(shown)):
        assert "ld.shared" in form and "LDS" not in form
        assert "pip install nvidia-cuda-nvdisasm" in form


def test_a_broken_disassembler_is_a_setup_error(mixed, monkeypatch, tmp_path):
    monkeypatch.setattr(disassembly, "disassembler", lambda: tmp_path / "nvdisasm")
    with pytest.raises(lab.SetupError, match="reinstall"):
        mixed.show_assembly()


def test_an_unknown_or_unsuited_gpu_is_refused(mixed):
    with pytest.raises(lab.InputError, match="Try T4"):
        mixed.show_assembly("Voodoo 2")
    source = '__global__ void waits() { asm volatile("cp.async.wait_all;"); }'
    with pytest.raises(lab.InputError, match="T4"):
        lab.compile(source)["waits"].show_assembly("T4")


def test_numbas_hidden_float64_shows_on_its_line(simulator):
    record = next(r for r in timed_launches.records("fitted") if r["kernel"] == "numba_naive")
    kernel = timed_launches.kernel_of(record)
    kernel[1, 1](*(np.ones((1, 1), np.float32) for _ in range(3)))
    found = listing(kernel)
    (line,) = lines_of(found.machine_code, "DADD")
    assert lines_of(found.ptx, r"add\.f64") == {line}
    assert "total += " in kernel.source.splitlines()[line - 1]
    assert "float64 add" in repr(kernel.show_assembly())
