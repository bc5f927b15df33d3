"""`show_steps`, and the numbers of `show_phases`."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from numba import cuda, float32

import matmul_lab as lab
from matmul_lab.compiler import choice
from matmul_lab.devices.simulator.analyses import steps
from matmul_lab.gemm.catalog import NAMES
from support import kernel, operands, traced

SOURCE = """#include <cuda_fp16.h>
__device__ float squared(float x) {
  return x * x;
}
__global__ void f(const float* A, half* H, float* C, int M, int K) {
  __shared__ float tile[2][4];
  int row = threadIdx.x;
  if (row >= M)
    return;
  unsigned before = row - 1; int signed_before = row - 1; bool first = row < 1;
  const float* mine = A + row * K;
  float sum = 0, parts[2] = {0, 0};
  for (int k = 0; k < K; ++k) {
    if (k == 20)
      sum += squared(mine[k]);
    else
      parts[k % 2] += mine[k];
  }
  for (int i = 0; i < 9; ++i) sum += 1;
  half h = H[row];
  tile[0][row] = sum + parts[0] + __half2float(h);
  __syncthreads();
  C[row] = tile[0][1 - row] + before * first + signed_before;
}"""


def said(shown):
    """Each row of a listing, as its line's number and what is said beside the code."""
    rows = ElementTree.fromstring(f"<div>{shown._repr_mimebundle_()['text/html']}</div>")[0][1:]
    pairs = [
        (left.text.split("|", 1), " ".join((right.text or "").split())) for left, right in rows
    ]
    return [(int(n), right) if n.strip() else (0, rest.strip()) for (n, rest), right in pairs]


def run(threads=2, elements=80):
    A = np.arange(elements, dtype="f4")
    return traced(kernel(SOURCE)[1, threads], A, np.float16([0.25, 0.5]), lab.empty(2), 2, 40)


def test_a_thread_from_start_to_end():
    shown = run().show_steps()
    rows = [row for row in said(shown) if row[1]]
    assert rows[:4] == [
        (5, "M = 2, K = 40"),
        (7, "row = 0"),
        (10, "before = 4294967295, signed_before = -1, first = true"),
        (11, "mine = &A[0]"),
    ]
    assert (17, "loads A[1] = 1, parts[1] = 0; stores parts[1] = 1") in rows
    rare = rows.index((13, "k = 20"))
    assert rows[rare - 1 : rare + 5] == [
        (0, "... 18 more iterations from line 13 ..."),
        (13, "k = 20"),
        (15, "loads A[20] = 20"),
        (2, "x = 20"),
        (15, "sum = 400"),
        (0, "... 18 more iterations from line 13 ..."),
    ]
    other = 60**2 + 9 + sum(range(40, 80, 2)) - 60 + 0.5
    assert rows[-9:] == [
        (19, "i = 0, sum = 401, i = 1"),
        (19, "sum = 402, i = 2"),
        (0, "... 6 more iterations from line 19 ..."),
        (19, "sum = 409, i = 9"),
        (20, "loads H[0] = 0.25; h = 0.25"),
        (21, "loads parts[0] = 360; stores tile[0][0] = 769.25"),
        (22, "waits for the rest of its block"),
        (23, f"loads tile[0][1] = {other}; stores C[0] = 4.29497e+09"),
        (0, "The thread ends."),
    ]
    assert all(words in repr(shown) for _, words in rows)
    assert "row &lt; 1" in shown._repr_mimebundle_()["text/html"]


def test_a_thread_that_leaves_at_the_guard():
    assert [line for line, _ in said(run(threads=3).show_steps(thread=2))][-4:] == [7, 8, 9, 0]


def test_only_the_faulty_thread_shows_the_fault():
    t = run(elements=70)
    assert "FAULT" not in repr(t.show_steps()) and "out-of-bounds on line 17" in repr(
        t.show_steps()
    )
    assert "out-of-bounds: A[70], which is outside" in repr(t.show_steps(thread=1))


def test_unwritten_memory_is_not_shown_as_a_number():
    source = "__global__ void f(int* a) {\n__shared__ int s[2];\ns[0] = -3;\n*a = s[0] + s[1];\n}"
    text = repr(traced(kernel(source)[1, 1], lab.zeros(1, "i4")).show_steps())
    assert "s[0] = -3, s[1] = (unwritten); FAULT, uninitialized-read" in text


def test_an_endless_loop_is_not_said_to_end(monkeypatch):
    monkeypatch.setattr(steps, "_MOST_STEPS", 2000)
    source = "__global__ void f(int* a) {\nfor (int i = 0; i < 4; i += *a)\na[1] = i;\n}"
    rows = said(traced(kernel(source)[1, 1], lab.zeros(2, "i4")).show_steps())
    assert rows[-1] == (0, "The thread goes on, but was followed no further.") and len(rows) < 15


@pytest.mark.parametrize("place", [{"block": 1}, {"thread": 2}, {"thread": -1}, {"thread": "x"}])
def test_a_thread_that_does_not_exist(place):
    with pytest.raises(lab.InputError, match="There is no"):
        run().show_steps(**place)


@pytest.mark.skipif(choice.is_clang(), reason="Numba needs NVIDIA's compiler")
def test_numba():
    @cuda.jit(device=True)
    def half_of(x):
        return x / 2

    @cuda.jit
    def f(A, C):
        row = cuda.grid(1)
        tile = cuda.shared.array(2, float32)
        total = float32(0)
        for k in range(16):
            total += A[row, k]
        tile[row] = half_of(total)
        cuda.syncthreads()
        C[row] = tile[1 - row]

    t = traced(lab.from_numba(f)[1, 2], np.arange(32, dtype="f2").reshape(2, 16), lab.empty(2))
    assert [words for _, words in said(t.show_steps(thread=1)) if words] == [
        "row = 1",
        "total = 0",
        "k = 0",
        "loads A[1, 0] = 16; total = 16",
        "k = 1",
        "loads A[1, 1] = 17; total = 33",
        f"... 13 more iterations from line {f.py_func.__code__.co_firstlineno + 5} ...",
        "k = 15",
        "loads A[1, 15] = 31; total = 376",
        "x = 376",
        "stores tile[1] = 188",
        "waits for the rest of its block",
        "loads tile[0] = 60; stores C[1] = 60",
        "The thread ends.",
    ]
    assert "tile\n     60 188" in repr(t.show_phases())


def test_phases_show_the_numbers_of_small_tiles():
    A = np.arange(16, dtype="f4").reshape(4, 4)
    t = traced(lab.launcher("matmul/tiled", TILE=2), A, -A, lab.empty((4, 4)))
    tiles = "tile_a\n    10 11\n    14 15\n  tile_b\n     -8  -9\n    -12 -13"
    assert tiles in repr(t.show_phases(block=(0, 1))).partition("Step 3")[2]
    assert "769 4730    ?" in repr(run().show_phases())


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_what_a_thread_stores_is_what_the_launch_computed(name):
    dtype = np.float32 if name.startswith("mat") else np.float16
    a, b, out = operands((128, 128) if "matvec" in name else (128, 128, 32), dtype, whole=True)
    shown = traced(lab.launcher(name), lab.to_device(a), lab.to_device(b), out).show_steps()
    assert said(shown)[-1] == (0, "The thread ends.") and "FAULT" not in repr(shown)
    for index, value in dict(re.findall(r"stores [Cy]\[(\d+)\] = (-?\d+)", repr(shown))).items():
        assert out.get().flat[int(index)] == int(value)
