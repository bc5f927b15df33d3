"""What each kind of answer earns. test_classroom.py takes some through nbgrader."""

import pytest

from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.course.exports import classroom
from submissions import marked

PATHS = {path.stem[:2]: path for path in sorted(classroom.ASSIGNMENTS.glob("a[1-9]*.ipynb"))}
HEAD = "def patch_matmul(A, B, C):\n    (M, K), N = A.shape, B.shape[1]\n    "
COVER = HEAD + "patch_kernel[(lab.cdiv(N, 16), lab.cdiv(M, 16)), (16, 16)](A, B, C, M, N, K)"
EACH_ELEMENT = """%%cuda
__global__ void NAME(const float* A, const float* B, float* C, int M, int N, int K) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < M * N; i += gridDim.x * blockDim.x) {
        float total = 0;
        for (int k = 0; k < K; ++k) total += A[i / N * K + k] * B[k * N + i % N];
        C[i] = total;
    }
}"""
ROWS, PATCHES = (EACH_ELEMENT.replace("NAME", name) for name in ("row_kernel", "patch_kernel"))
UNTILED = HEAD + "patch_kernel[lab.cdiv(M * N, 256), 256](A, B, C, M, N, K)"
LOADED = "patch_kernel = lab.load('matmul/tiled')['tiled']"
PLAIN_PATHS = """%%cuda
__global__ void paths_kernel(const float* A, const float* B, float* C, int M, int N, int K) {
    for (int i = threadIdx.x; i < 64 * 64; i += 256) {
        int row = blockIdx.y * 64 + i / 64, col = blockIdx.x * 64 + i % 64;
        if (row >= M || col >= N) continue;
        float best = INFINITY;
        for (int k = 0; k < K; ++k) best = fminf(best, A[row * K + k] + B[k * N + col]);
        C[row * N + col] = best;
    }
}"""
NARROW = (
    "return *(const float4*)&matrix[row * cols + col];",
    "{ auto p = matrix + row * cols + col; return make_float4(p[0], p[1], p[2], p[3]); }",
)
NOW = "a = four(A, M, K, top + a_row, start + a_k), b = four(B, K, N, start + b_k, left + x);"
LATE = ("side ^= 1) {", "side ^= 1) {" + NOW)
ON_THE_HOST = """for (int i = 0; i < M * N; ++i) {
        float *a = A.data + i / N * K, *b = B.data + i % N * K;
        D.data[i] = 0;
        for (int k = 0; k < K; ++k) D.data[i] += (a[k] - b[k]) * (a[k] - b[k]);
    }
    write_matrix("""
SHRUNK = 'MIN_PLUS = lab.Operation("min-plus", min_plus, roads, shapes=[(8, 8, 8)], atol=0)\n'
WITH_BLOCK = ("__global__", "#define BLOCK 16\nconstexpr int HIGH = 16;\n__global__")
USES_BLOCK = ("block(16, 16)", "block(BLOCK, HIGH)")
SERIAL_PACK = """%%cuda
__global__ void pack_kernel(const float* A, float* values, int* cols, int* lengths, int M, int N) {
    int row = blockIdx.x * blockDim.y + threadIdx.y, length = 0;
    if (row >= M || threadIdx.x) return;
    for (int col = 0; col < N; ++col) {
        float a = A[row * N + col];
        if (a != 0) values[row * N + length] = a, cols[row * N + length++] = col;
    }
    lengths[row] = length;
}"""

# Changes to the right answers (a new cell, or a replacement in it), the score out of 10, and some
# words of the feedback. The two counting questions are worth 2.
ANSWERS = {
    **{f"{name} right": ({}, 10, "Passed on") for name in PATHS if name != "a3"},
    "a1 elements": ({"kernel": ROWS, "launcher": ("(M, 64)", "(M * N, 64)")}, 7, "writing_threads"),
    "a1 strides": ({"kernel": ROWS, "launcher": ("lab.cdiv(M, 64), 64", "M, 1")}, 7, "is 960"),
    "a3 right": ({}, 10, f"Passed on {len(PROBLEMS['matmul'].shapes)} shapes"),
    "a3 racy": ({"kernel": ("__syncthreads();  //", "//")}, 2, "race on line"),
    "a3 untiled": ({"kernel": PATCHES, "launcher": UNTILED}, 7, "50,000"),
    "a3 numpy": ({"launcher": HEAD + "C[:] = A.get() @ B.get()"}, 2, "cannot read or write"),
    "a3 matmul": ({"launcher": HEAD + "lab.matmul(A, B, out=C)"}, 2, "is not from the cell"),
    "a3 load": ({"kernel": LOADED, "launcher": COVER}, 2, "one of the course's kernels"),
    "a3 endless": ({"kernel": ("start += TILE", "start += 0")}, 2, "endless-loop on line"),
    "a3 grid": ({"launcher": ("lab.cdiv(N, 64), lab.cdiv(M, 32)", "N, M")}, 7, "grid is far too"),
    "a3 miscounted": ({"answer-2": "per_byte = 3"}, 9, "For each k"),
    "a5 plain": ({"kernel": PLAIN_PATHS}, 5, "global_load_bytes"),
    "a5 smaller operation": (
        {"kernel": PLAIN_PATHS, "launcher": ("def shortest", SHRUNK + "def shortest")},
        5,
        "global_load_bytes",
    ),
    "a5 zeros": (
        {"kernel": ("(INFINITY, INFINITY, INFINITY, INFINITY)", "(0, 0, 0, 0)")},
        8,
        "wrong",
    ),
    "a5 narrow": ({"kernel": NARROW}, 8, "global_load_requests"),
    "a5 unbuffered": ({"kernel": LATE}, 9, "unoverlapped_flops"),
    "a6 one size": ({"program": ("float) * N * K", "float) * M * K")}, 8, "given 200 bytes on"),
    "a6 wrong kernel, and a leak": (
        {"kernel": ("gap * gap", "gap"), "program": ("CHECK(cudaFree(d_B));", "")},
        5,
        "leak on line",
    ),
    "a6 macro": ({"kernel": WITH_BLOCK, "program": USES_BLOCK}, 10, "Passed on"),
    "a6 macro, and a broken kernel": (
        {"kernel": (WITH_BLOCK[0], WITH_BLOCK[1] + " flaot"), "program": USES_BLOCK},
        6,
        "flaot",
    ),
    "a6 elements": ({"program": ("sizeof(float) * M * K", "M * K")}, 5, "size-in-elements on"),
    "a6 on the host": ({"program": ("write_matrix(", ON_THE_HOST)}, 5, "not from a kernel"),
    "a7 serial": ({"kernel": SERIAL_PACK}, 6, "max_thread_loads"),
    "a7 no carry": ({"kernel": ("length += __shfl", "length = __shfl")}, 2, "Failed"),
    "a8 no maximum": ({"kernel": ("fmaxf(most, s)", "0")}, 9, "nan"),
    "a8 no past": ({"kernel": ("N - M + query / 4", "query / 4")}, 2, "wrong"),
    "a8 unshared": ({"kernel": ("keys[j][d]", "K[(start + j) * 16 + d]")}, 8, "global_load_bytes"),
}


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.slow
def test_an_answer_earns_its_points_and_is_told_why(answer):
    changes, due, words = ANSWERS[answer]
    score, shown = marked(answer[:2], changes)
    assert score == due and words in shown, shown
    assert "(a - b)" not in shown and "i * K" not in shown  # of the kernel in a6's hidden tests
