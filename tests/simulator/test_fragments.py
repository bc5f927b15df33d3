"""`nvcuda::wmma`, and the half-precision code around it."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.compiler.program import Ptx
from matmul_lab.devices.simulator.loader import load
from support import kernel, operands, traced

HEAD = "#include <mma.h>\nusing namespace nvcuda::wmma;\n"
DIRECT = """__global__ void f(const half* A, const half* B, SUM* C) {
    fragment<matrix_a, M, N, 16, half, A_ORDER> a;
    fragment<matrix_b, M, N, 16, half, B_ORDER> b;
    fragment<accumulator, M, N, 16, SUM> sum;
    int warp = blockIdx.x * 2 + threadIdx.x / 32;
    if (warp == 3) return;
    load_matrix_sync(a, A + warp * M * 16, LDA);
    load_matrix_sync(b, B, LDB);
    load_matrix_sync(sum, C + warp * M * N, LDC, C_ORDER);
    mma_sync(sum, a, b, sum);
    for (int i = 0; i < sum.num_elements; ++i) sum.x[i] *= 2;
    store_matrix_sync(C + warp * M * N, sum, LDC, C_ORDER);
}"""
STAGED = """__global__ void f(const half* A, const half* B, float* C) {
    constexpr int PAD = 0;
    __shared__ __align__(32) half tile[16][64 + PAD];
    __shared__ __align__(32) float sums[16][16];
    int t = threadIdx.x;
    *(int4*)&tile[t / 2][t % 2 * 8] = ((const int4*)A)[t];
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> sum[2];
    for (auto& each : sum) fill_fragment(each, 0);
    load_matrix_sync(a, &tile[0][0], 64 + PAD);
    load_matrix_sync(b, B, 16);
    for (int i = 0; i < 2; ++i) mma_sync(sum[i], a, b, sum[i]);
    store_matrix_sync(&sums[0][0], sum[1], 16, mem_row_major);
    __syncwarp();
    for (int i = t; i < 256; i += 32) C[i] = sums[i / 16][i % 16];
}"""


def staged(right="", wrong="", threads=32):
    source = HEAD + STAGED.replace(right, wrong)
    a, b, _ = operands((16, 16, 16), np.float16, whole=True)
    c = lab.empty((16, 16))
    t = traced(kernel(source)[1, threads], a, b, c)
    return t, source.split("\n"), np.array_equal(c.get(), a @ b)


@pytest.mark.parametrize(
    ("m", "n", "orders", "sum_type"),
    [
        (16, 16, "row row row", "float"),
        (16, 16, "col col col", "half"),
        (32, 8, "col row row", "float"),
        (8, 32, "row col col", "float"),
    ],
)
def test_a_product_in_each_shape_and_order(m, n, orders, sum_type):
    rng, (a_order, b_order, c_order) = np.random.default_rng(0), orders.split()
    a, b, c = (rng.integers(-4, 5, shape) for shape in ((3, m, 16), (16, n), (3, m, n)))

    def laid_out(x, order, dtype):
        return np.ascontiguousarray(x if order == "row" else x.swapaxes(-1, -2), dtype)

    A, B = laid_out(a, a_order, "f2"), laid_out(b, b_order, "f2")
    C = laid_out(c, c_order, "f4" if sum_type == "float" else "f2")
    names = {"M": m, "N": n, "SUM": sum_type, "C_ORDER": f"mem_{c_order}_major"}
    names |= {"A_ORDER": f"{a_order}_major", "B_ORDER": f"{b_order}_major"}
    names |= {"LDA": A.shape[-1], "LDB": B.shape[-1], "LDC": C.shape[-1]}
    macros = "".join(f"#define {name} {value}\n" for name, value in names.items())
    t = traced(kernel(HEAD + macros + DIRECT)[2, 64], A, B, C)
    assert t.faults == [] and t.caveats == []
    assert np.array_equal(C, laid_out(2 * (a @ b + c), c_order, C.dtype))
    assert t.counts.global_load_bytes == A.nbytes + 3 * B.nbytes + C.nbytes
    assert t.counts.flops == 3 * m * n * (2 * 16 + 1)


def test_which_lane_holds_which_sum():
    held = np.zeros((32, 8), np.float32)
    f = kernel(f"""{HEAD}__global__ void f(const float* C, float* held) {{
        fragment<accumulator, 16, 16, 16, float> sum;
        load_matrix_sync(sum, C, 16, mem_row_major);
        for (int i = 0; i < 8; ++i) held[threadIdx.x * 8 + i] = sum.x[i]; }}""")
    assert not traced(f[1, 32], np.arange(256, dtype=np.float32), held).faults
    assert held[5].tolist() == [16 * r + c + i for c in (2, 10) for r in (1, 9) for i in (0, 1)]


@pytest.mark.parametrize(("pad", "wavefronts"), [(0, 32), (8, 4)])
def test_padding_removes_the_conflicts_of_a_fragment_load(pad, wavefronts):
    t, lines, is_right = staged("PAD = 0", f"PAD = {pad}")
    assert is_right and t.faults == [] and t.caveats == []
    of_a, of_b = (t.counts.by_line[n] for n, x in enumerate(lines, 1) if "load_matrix" in x)
    assert (of_a.shared_load_requests, of_a.shared_load_wavefronts) == (1, wavefronts)
    assert of_a.shared_load_conflicts == wavefronts - 4
    assert (of_b.global_load_requests, of_b.global_load_sectors) == (1, 16)


@pytest.mark.parametrize(
    ("kind", "line", "words", "right", "wrong"),
    [
        ("out-of-bounds", "(b, B", "B has 256", "B, 16)", "B, 24)"),
        ("out-of-bounds", "store_", "sums[16]", "(&sums[0][0]", "(&sums[1][0]"),
        ("race", "(a, &", "tile[", "__syncthreads();", ""),
        ("race", "C[i]", "__syncwarp", "__syncwarp();", ""),
        ("uninitialized-read", "(a, &", "tile[0][16]", "&tile[0][0]", "&tile[0][16]"),
        ("uninitialized-read", "mma_", "fill_fragment", "(each, 0)", "(sum[0], 0)"),
        ("misaligned", "(a, &", "tile[0][8], which is 16", "&tile[0][0]", "&tile[0][8]"),
        ("misaligned", "(b, B", "24 bytes", "B, 16)", "B, 12)"),
        ("barrier-divergence", "mma_", "20 of the 32", "++i) mma", "++i) if (t < 20) mma"),
        ("barrier-divergence", "(b, B", "another pointer", "B, 16)", "B + t * 16, 16)"),
    ],
)
def test_one_diagnosis_on_the_learners_line(kind, line, words, right, wrong):
    t, lines, _ = staged(right, wrong)
    (fault,) = t.faults
    assert fault.kind == kind and line in lines[fault.line - 1]
    assert words in " ".join(fault.message.split("\n")[2:])


def test_a_block_of_half_a_warp():
    (fault,) = staged(threads=16)[0].faults
    assert fault.kind == "barrier-divergence" and "16 of the 32 lanes" in fault.message


def test_halves_and_pairs_of_them():
    x, out = np.linspace(-3, 3, 64, dtype=np.float32), np.zeros(64, np.float16)
    f = kernel("""#include <cuda_fp16.h>
        __global__ void f(const float2* x, half2* out) {
            float2 two = x[threadIdx.x];
            half2 pair = __floats2half2_rn(two.x, two.y);
            pair = __hfma2(pair, __float2half2_rn(2), pair);
            half parts[2] = {pair.y, __float2half(-__half2float(pair.x))};
            out[threadIdx.x] = __halves2half2(parts[0], parts[1] + half(1)); }""")
    t = traced(f[1, 32], x.reshape(32, 2), out)
    assert t.faults == [] and t.caveats == []
    tripled = x.astype(np.float16) * 3
    assert np.array_equal(out, np.stack([tripled[1::2], 1 - tripled[::2]], axis=1).ravel())


def test_a_product_of_bytes_steps_along_k_by_16():
    f = kernel(f"""{HEAD}__global__ void f(const signed char* A, const signed char* B, int* C) {{
        fragment<matrix_a, 32, 8, 16, signed char, row_major> a;
        fragment<matrix_b, 32, 8, 16, signed char, row_major> b;
        fragment<accumulator, 32, 8, 16, int> sum;
        fill_fragment(sum, 0);
        for (int k = 0; k < 48; k += 16) {{
            load_matrix_sync(a, A + k, 48);
            load_matrix_sync(b, B + k * 16, 16);
            mma_sync(sum, a, b, sum);
        }}
        store_matrix_sync(C, sum, 8, mem_row_major); }}""")
    rng, c = np.random.default_rng(0), np.zeros((32, 8), np.int32)
    a, b = (rng.integers(-128, 128, shape, np.int8) for shape in ((32, 48), (48, 16)))
    t = traced(f[1, 32], a, b, c)
    assert t.faults == [] and np.array_equal(c, a.astype(int) @ b[:, :8])
    assert t.counts.flops == 0 and t.counts.global_load_bytes == a.nbytes + b.nbytes // 2


def load_one(text):
    registers = ".reg .b32 %r<5>; .reg .f32 %f<3>; .reg .b64 %rd<3>; .reg .pred p, %p<2>;"
    entry = f".entry f(.param .align 64 .b8 map[128]) {{ {registers} {text}; ret; }}"
    return load(Ptx(entry, "f", "kernel.cu"))


@pytest.mark.parametrize(
    "text",
    [
        "wmma.load.a.sync.aligned.row.m8n8k32.s4 {%r1}, [%rd1], 32",
        "mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%f1}, {%r1}, {%r2}, {%f1}",
        "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%f1}, {%r1}, {%r2}, {%f1}",
        "mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f1}, {%r1}, {%r2}, {%f1}, %r3, 0",
        "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r1, %r2}, [%r3]",
        "cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%r1], [%rd1, {%r2, %r3, %r3}], [%r4], {%r1}",
        "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%f1, %f2}, %rd1, %rd2, p, 1, 1",
        "tcgen05.fence::before_thread_sync",
        "ld.param.b128 %r1, [map]",
    ],
)
def test_newer_instructions_are_refused(text):
    with pytest.raises(lab.Unsupported, match="cannot run the instruction"):
        load_one(text)


def test_a_known_instruction_is_not_refused():
    assert load_one("movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r2").blocks
