"""A cure is tested by applying it: the diagnosis names the change, and the change mends it."""

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel, operands, traced


def cure(t):
    return " ".join(t.faults[0].message.split("Usual cure:")[1].split())


def body(text):
    return kernel(f"__global__ void f(const float* x, float* y, int n) {{\n{text}\n}}")


def ones(n):
    return np.ones(n, np.float32)


GUARDED = "int i = threadIdx.x; if (i < n) y[i] = x[i];"


def test_an_input_that_was_never_uploaded():
    f = body(GUARDED)[1, 8]
    assert "lab.to_device" in cure(traced(f, lab.empty(8), lab.empty(8), 8))
    assert not traced(f, lab.to_device(ones(8)), lab.empty(8), 8).faults


def test_an_output_that_is_only_added_to():
    f = body("y[threadIdx.x] += x[threadIdx.x];")[1, 8]
    assert "clear the array first" in cure(traced(f, ones(8), lab.empty(8), 8))
    assert not traced(f, ones(8), lab.zeros(8), 8).faults


@pytest.mark.parametrize(("x", "y", "n", "short"), [(50, 100, 100, "x"), (100, 99, 100, "y")])
def test_an_array_that_is_too_short(x, y, n, short):
    f = body(GUARDED)[1, 128]
    assert f"It is {short} that is too short" in cure(traced(f, ones(x), lab.empty(y), n))
    assert not traced(f, ones(n), lab.empty(n), n).faults


def test_a_matrix_that_is_too_small():
    naive, (a, b, c) = lab.load("matmul/naive")["naive"][1, (16, 16)], operands((5, 7, 3))
    advice = cure(traced(naive, a, b, lab.empty((4, 7)), 5, 7, 3))
    assert "M * N = 35" in advice and "It is C that is too short" in advice
    assert not traced(naive, a, b, c, 5, 7, 3).faults


@pytest.mark.parametrize(
    ("guard", "opening"), [("", "test the index"), ("if (i <= n)", "the condition on line 2 lets")]
)
def test_a_missing_guard_is_still_the_kernels_fault(guard, opening):
    f = body(GUARDED.replace("if (i < n)", guard))[1, 128]
    assert cure(traced(f, ones(100), lab.empty(100), 100)).startswith(opening)


@pytest.mark.parametrize("shape", [(1, 8), (8,), (4, 4), (2, 8)])
def test_a_guarded_kernel_is_not_told_to_add_a_guard(shape):
    f = lab.load("matvec/thread_per_row")["thread_per_row"][1, 32]
    advice = cure(traced(f, ones(shape), ones(8), lab.empty(4), 4, 8))
    assert "M * N = 32" in advice and "allocate more" in advice and "test the" not in advice
    assert not traced(f, ones((4, 8)), ones(8), lab.empty(4), 4, 8).faults


def test_a_guard_that_needs_both_indices_to_be_outside():
    text = """int row = threadIdx.y, col = threadIdx.x;
        if (row >= n && col >= n) return;
        y[row * n + col] = 1;"""
    args = ones(1), lab.empty((4, 4)), 4
    assert cure(traced(body(text)[1, (4, 16)], *args)).startswith("test the row and the column")
    assert not traced(body(text.replace("&&", "||"))[1, (4, 16)], *args).faults


STRETCH = "int i = 42900 + threadIdx.x;\nint j = i * n / 100000;\ny[threadIdx.x] = x[j];"


def test_an_index_that_overflows():
    args = ones(50_000), lab.empty(64), 50_000
    advice = cure(traced(body(STRETCH)[1, 64], *args))
    assert advice.startswith("42,950 * 50,000, on line 3, overflows") and "(size_t)" in advice
    assert not traced(body(STRETCH.replace("i * n", "(size_t)i * n"))[1, 64], *args).faults


def test_an_overflow_is_not_blamed_where_a_wider_type_would_not_help():
    text = "y[0] = x[(threadIdx.x + 7u) * 2654435761u % n];"
    assert "overflow" not in cure(traced(body(text)[1, 1], ones(2), ones(1), 1000))


@pytest.mark.parametrize("index", ["i * n", "i * n / 8 * 8"])
def test_an_overflow_in_a_launch_that_is_only_predicted(index):
    text = f"int i = blockIdx.x * 32 + threadIdx.x; if (i < n) y[i] = x[{index}];"
    with lab.predict():
        args = lab.empty((60_000, 60_000)), lab.empty(60_000), 60_000
        body(text.replace("i * n", "(size_t)i * n"))[1875, 32](*args)
        with pytest.raises(lab.KernelFault, match="overflows"):
            body(text)[1875, 32](*args)


def test_a_fragment_that_is_loaded_from_a_local_array():
    text = """#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void f(const half* x, float* y) {
            half tile[256];
            for (int i = threadIdx.x; i < 256; i += 32) tile[i] = x[i];
            fragment<matrix_a, 16, 16, 16, half, row_major> a;
            load_matrix_sync(a, tile, 16);
            y[threadIdx.x] = a.x[0];
        }"""
    args = np.ones(256, np.float16), lab.empty(32)
    (fault,) = (t := traced(kernel(text)[1, 32], *args)).faults
    assert fault.line == 7 and "__shared__ __align__(32)" in cure(t) and "__syncwarp" in cure(t)
    text = text.replace("half tile", "__shared__ __align__(32) half tile")
    assert not traced(kernel(text.replace("x[i];", "x[i]; __syncwarp();"))[1, 32], *args).faults


@pytest.mark.parametrize("tile", [8, 15, 17, 32])
@pytest.mark.parametrize("name", ["tiled", "tiled_transposed"])
def test_a_block_that_does_not_match_the_tile(name, tile):
    tiled, arrays = lab.load(f"matmul/{name}", {"TILE": tile})[name], operands((4, 4, 4))
    advice = cure(traced(tiled[1, (16, 16)], *arrays, 4, 4, 4))
    assert "blocks of 16 x 16" in advice and f"is {tile} x {tile}" in advice
    assert not traced(tiled[1, (tile, tile)], *arrays, 4, 4, 4).faults


def test_a_slot_that_the_edge_skips():
    text = """__shared__ float s[8]; int t = threadIdx.x;
        if (t < n) s[t] = x[t]; CURE
        __syncthreads(); if (t < n) y[t] = s[7 - t];"""
    args = ones(5), lab.empty(5), 5
    assert "store a zero" in cure(traced(body(text.replace("CURE", ""))[1, 8], *args))
    assert not traced(body(text.replace("CURE", "else s[t] = 0;"))[1, 8], *args).faults


def test_the_last_warp_of_a_sum():
    text = """__shared__ volatile float v[64]; int t = threadIdx.x; v[t] = x[t]; __syncthreads();
        if (t < 32) {
            v[t] += v[t + 32];
            NEXT
        }
        __syncthreads(); y[t] = v[t];"""
    args = np.arange(64, dtype=np.float32), lab.empty(64), 64
    advice = cure(traced(body(text.replace("NEXT", "v[t] += v[t + 16];"))[1, 64], *args))
    assert advice.startswith("put __syncwarp() between line 4 and line 5")
    assert "between the read and the write" in advice and "__syncthreads" not in advice
    mended = "__syncwarp(); float other = v[t + 16]; __syncwarp(); v[t] += other;"
    assert not traced(body(text.replace("NEXT", mended))[1, 64], *args).faults


def test_a_tree_with_no_barrier_between_its_levels():
    text = """__shared__ float v[256]; int t = threadIdx.x; v[t] = x[t]; __syncthreads();
        for (int s = 128; s; s /= 2) {
            if (t < s) v[t] += v[t + s];
            CURE
        }
        if (!t) y[0] = v[0];"""
    args = ones(256), lab.empty(1), 256
    advice = cure(traced(body(text.replace("CURE", ""))[1, 256], *args))
    assert "put __syncthreads() after line 4" in advice and "outside any `if`" in advice
    assert not traced(body(text.replace("CURE", "__syncthreads();"))[1, 256], *args).faults


def test_dynamic_shared_memory_counted_in_elements():
    f = body("extern __shared__ float s[]; s[threadIdx.x] = 1; y[threadIdx.x] = s[threadIdx.x];")
    args = ones(8), lab.empty(8), 8
    assert "counts bytes" in cure(traced(f[1, 8], *args, shared_bytes=8))
    assert not traced(f[1, 8], *args, shared_bytes=32).faults


@pytest.mark.parametrize("quotient", ["7 / n", "t % n", "7ull / n", "100 / (t - n - 2)"])
def test_a_division_by_zero(quotient):
    args = ones(4), lab.empty(4), 0
    (fault,) = traced(body(f"int t = threadIdx.x;\ny[t] = {quotient};")[1, 4], *args).faults
    assert (fault.kind, fault.line) == ("division-by-zero", 3)


def test_a_division_that_is_guarded_or_of_floats():
    f = body("int t = threadIdx.x; y[t] = (t ? 8 / t : 0) + (n && 5 % n) + x[t] / n;")
    assert not traced(f[1, 4], ones(4), lab.empty(4), 0).faults


def test_float64_in_a_float32_kernel():
    slow, quick = (
        traced(body(f"y[0] = x[0] * {c};")[1, 1], ones(1), ones(1), 1) for c in ("0.1", "0.1f")
    )
    assert "Line 2 of `f` computes in float64" in repr(slow) and slow.counts.float64_flops == 1
    assert "float64" not in repr(quick) + repr(quick.counts)


def test_an_update_in_two_steps_needs_an_atomic_and_not_a_barrier():
    f = body("float old = y[0];\ny[0] = old + x[threadIdx.x];")[1, 64]
    assert "atomicAdd" in cure(traced(f, ones(64), lab.zeros(1), 64))
    mended = body("atomicAdd(y, x[threadIdx.x]);")[1, 64]
    assert not traced(mended, ones(64), lab.zeros(1), 64).faults
