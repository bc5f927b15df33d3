"""clang in place of NVRTC. This is the quick part; `python tests/check_clang.py` is the whole."""

import ast
import re
import runpy
import types

import nbformat
import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.compiler import choice, nvrtc, recorded, zig
from matmul_lab.course import exercises, lessons
from matmul_lab.display import notebook
from matmul_lab.gemm.catalog import launcher_for
from matmul_lab.launch.kernel import module_of
from support import ROOT, exact, kernel, operands, stored, traced

diagnose = runpy.run_path(str(ROOT / "tests/simulator/test_cases.py"))["test_diagnosis"]


@pytest.fixture(autouse=True)
def clang(monkeypatch, simulator):
    monkeypatch.setenv(choice.SETTING, "clang")


def ladder(name):
    """Not `lab.launcher`, which may hold a kernel that NVRTC compiled."""
    return launcher_for(name, kernel(lab.source(name)))


def absent():
    raise lab.SetupError("no NVRTC")


def test_it_is_chosen_only_if_nvrtc_is_absent_or_by_the_setting(monkeypatch):
    choose = choice._choose.__wrapped__
    monkeypatch.setattr(nvrtc, "version", lambda: (12, 9))
    assert [type(choose(wish)).__name__ for wish in ("", "clang")] == ["Nvrtc", "Clang"]
    monkeypatch.setattr(nvrtc, "version", absent)
    assert [type(choose(wish)).__name__ for wish in ("", "nvrtc")] == ["Clang", "Nvrtc"]
    with pytest.raises(lab.SetupError, match="Set it to nvrtc or clang"):
        choose("gcc")


def test_with_no_compiler_a_mac_is_told_to_install_clang_and_linux_to_mend_nvrtc(monkeypatch):
    monkeypatch.setattr(choice, "_choose", choice._choose.__wrapped__)
    monkeypatch.setattr(nvrtc, "version", absent)
    monkeypatch.setattr(zig, "find_spec", lambda name: None)
    monkeypatch.delenv(choice.SETTING)
    for platform, words in (("darwin", "pip install .ziglang"), ("linux", "no NVRTC")):
        monkeypatch.setattr(choice, "sys", types.SimpleNamespace(platform=platform))
        with pytest.raises(lab.SetupError, match=words):
            lab.compile(f"__global__ void on_{platform}() {{}}")


@pytest.mark.parametrize("case", stored("cases/cases.json")[1::3], ids=lambda case: case["name"])
def test_same_diagnosis(case):
    diagnose(case)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("float sum;\nsum += t; out[t] = sum;", "uninitialized-read", "`sum`"),
        ("__shared__ float s[9][8];\ns[t / 8][t % 8 + 1] = 1;", "out-of-bounds", "s[0][8]"),
        ("__shared__ float s[99];\n*(float4*)&s[t] = {1, 2, 3, 4};", "misaligned", "s[1]"),
    ],
)
def test_faults_that_clangs_own_code_would_hide(body, kind, words):
    launch = kernel(f"__global__ void f(float* out) {{ int t = threadIdx.x; {body} }}")[1, 16]
    (fault,) = traced(launch, lab.empty(16)).faults
    assert (fault.kind, fault.line) == (kind, 2) and words in fault.message


def test_wide_loads_are_counted_as_an_h100_counts_them():
    case = next(c for c in stored("counters/course.json") if c["kernel"] == "matmul/warp_tiles")
    t = traced(ladder(case["kernel"]), *operands(case["shape"]))
    requests = {name: count for name, count in case["counts"].items() if "requests" in name}
    assert {name: getattr(t.counts, name) for name in requests} == requests
    assert not t.faults and not t.caveats


def test_a_long_switch_and_a_kernel_that_is_declared_first():
    arms = "".join(f"case {n}: out[{7 - n}] = out[8] * {n}; break;" for n in range(8))
    head, out = "__global__ void f(int* out)", np.ones(9, np.int32)
    kernel(f"{head};\n{head} {{ switch (threadIdx.x) {{ {arms} }} }}")[1, 8](out)
    assert out.tolist() == [7, 6, 5, 4, 3, 2, 1, 0, 1]


def test_tensor_cores():
    a, b, out = operands((32, 32, 32), np.float16, whole=True)
    ladder("tensor/wmma_direct")(a, b, out)
    assert np.array_equal(out.get(), exact(a, b))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[threadidx.x] = 1;", "(?s)line 2: .*Did you mean `threadIdx`"),
        ("#include <cuda/atomic>\ncuda::atomic<int> a;", "only NVIDIA's has <cuda/atomic>"),
        (
            "__shared__ float s[99][999]; s[0][threadIdx.x] = *out; out[0] = s[0][1];",
            "395,604 bytes of shared memory",
        ),
    ],
)
def test_compile_errors(body, words):
    with pytest.raises(lab.CompileError, match=words):
        kernel(f"__global__ void f(float* out) {{\n{body} }}")


def test_inline_ptx_says_which_gpu_is_needed():
    needy = kernel('__global__ void f() { asm volatile("wgmma.fence.sync.aligned;"); }')
    assert str(module_of(needy).needs) == "90a"


def test_registers_are_a_labelled_estimate_and_there_is_no_machine_code(capsys):
    notebook.forget_warnings()
    tiled = kernel(lab.source("matmul/tiled"))
    needs = tiled.resources("H100", (16, 16))
    assert (needs.shared_bytes, needs.occupancy) == (2048, 1)
    assert "are estimates" in capsys.readouterr().err
    assert "the compiler here is clang" in repr(tiled.show_assembly())
    with pytest.raises(lab.SetupError, match="A GPU needs NVIDIA's compiler"):
        module_of(tiled).image(90)


def lessons_cells(pattern):
    cells = (cell for path in lessons.find() for cell in nbformat.read(path, 4).cells)
    return [c.source for c in cells if c.cell_type == "code" and re.search(pattern, c.source)]


def numba_kernels(sources):
    """The text of each that is more than a skeleton."""
    trees = (ast.parse(source) for source in sources if "@cuda.jit" in source)
    texts = (ast.unparse(node) for tree in trees for node in tree.body)
    return {text for text in texts if text.startswith("@cuda.jit") and "..." not in text}


def test_the_recordings_are_of_the_lessons_as_they_stand():
    """If this fails, run `python tests/capture_compiled.py`."""
    entries = recorded.contents()["entries"].values()
    kept = {entry["source"].strip() for entry in entries}
    taught = lessons_cells(r"(?m)^@cuda\.jit") + [s.python for s in exercises.sheets().values()]
    assert set() < numba_kernels(taught) <= numba_kernels(kept)
    shown = re.findall(r"(\w+)\.show_assembly", "".join(lessons_cells("show_assembly")))
    for name in shown:
        cells = lessons_cells(rf"(?s)^%%cuda\n.*\b{name}\(")
        assert kept & {cell.partition("\n")[2].strip() for cell in cells}, name


def test_a_lessons_numba_kernel_runs_from_its_recording_and_an_edited_one_says_why_not(
    tmp_path, capsys
):
    from numba import cuda, float32

    def launch(cell, name):
        (path := tmp_path / name).write_text(cell)
        scope = runpy.run_path(str(path), {"cuda": cuda, "float32": float32})
        return lab.from_numba(scope["naive_in_python"])[1, (8, 8)]

    (cell,), (a, b, out) = lessons_cells("def naive_in_python"), operands((8, 8, 8), whole=True)
    launch(moved := f"# A remark\n\n{cell}", "moved.py")(a, b, out)
    assert np.array_equal(out.get(), a @ b) and "from a recording" in capsys.readouterr().err
    (fault,) = traced(launch(moved, "moved.py"), a, b[:4], out).faults
    assert "total +=" in moved.split("\n")[fault.line - 1]
    with pytest.raises(lab.Unsupported, match="Numba needs NVIDIA's compiler"):
        launch(cell.replace("+=", "-="), "edited.py")(a, b, out)


def test_a_sources_macros_leave_the_headers_alone():
    headers = "cuda_bf16.h", "mma.h", "cooperative_groups/reduce.h", "cuda/std/limits"
    source = "#define T double\n#define N 7\n" + "".join(f"#include <{h}>\n" for h in headers)
    out = np.zeros(1)
    kernel(source + "__global__ void k(T* out) { *out = N; }")[1, 1](out)
    assert out[0] == 7
