"""Kernels that break no rule and get the wrong numbers."""

import functools
from dataclasses import replace

import numpy as np

import matmul_lab as lab
from matmul_lab.course.sheet import sheets
from matmul_lab.gemm.catalog import launcher_for
from support import DATA, kernel, stored

CASES = {}  # by name: a function that returns the verdict


def edited(source, *changes):
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return source


def course(case, name, changes, shape, **options):
    def verdict():
        launcher = launcher_for(name, kernel(edited(lab.source(name), *changes)))
        op = "matvec" if name.startswith("matvec") else "matmul"
        return lab.check(launcher, op, shapes=shape if type(shape) is list else [shape], **options)

    CASES[case] = verdict


def own(case, source, changes, launch, op, **options):
    def verdict():
        launcher = functools.partial(launch, lab.compile(edited(source, *changes)))
        return lab.check(launcher, op, **options)

    CASES[case] = verdict


NAIVE, TILED, RAGGED = "matmul/naive", "matmul/tiled", (5, 7, 3)
HALVES = ("#define T float", "#include <cuda_fp16.h>\n#define T half")
course("transposed result", NAIVE, ("C[row * N + col]", "C[col * M + row]"), RAGGED)
course("transposed operand", NAIVE, ("B[k * N + col]", "B[col * K + k]"), RAGGED)
course("swapped", NAIVE, ("A[row * K + k] * B[", "B[row * K + k] * A["), 4)
course("row stride", NAIVE, ("B[k * N", "B[k * K"), RAGGED)
course("starts late", NAIVE, ("k = 0", "k = 1"), RAGGED)
course("set, not added", NAIVE, ("sum +=", "sum ="), RAGGED)
course("doubled", NAIVE, ("T sum = 0", "T sum = A[row * K] * B[col]"), RAGGED)
course("starts at one", NAIVE, ("sum = 0", "sum = 1"), RAGGED)
course("sign", NAIVE, ("sum +=", "sum -="), RAGGED)
course("added, not multiplied", NAIVE, ("] * B", "] + B"), RAGGED)
course("int sum", NAIVE, ("T sum", "int sum"), RAGGED)
course("half sum", NAIVE, HALVES, (2, 2, 40), dtype="float16")
course("float sum", NAIVE, ("T float", "T double", "T sum", "float sum"), RAGGED, dtype="float64")
course(
    "float for int", NAIVE, ("T float", "T int", "T sum", "float sum"), (4, 4, 40), dtype="int32"
)
course(
    "overwritten",
    NAIVE,
    (
        "sum += A[row * K + k] * B[k * N + col]",
        "C[row * N + col] = A[row * K + k] * B[k * N + col]",
        "C[row * N + col] = sum;",
        "",
    ),
    RAGGED,
)
course("short guard", NAIVE, ("col < N", "col < M"), RAGGED)
course("tile read across", TILED, ("tile_b[k][tx]", "tile_b[tx][k]"), 16)
course("tile never moves", TILED, ("K + start + tx]", "K + tx]"), (16, 16, 32))
course("tile reversed", TILED, ("tile_b[k]", "tile_b[TILE - 1 - k]"), 16)
course("short phase", TILED, ("k < TILE;", "k < TILE - 1;"), 16)
course("last tile", TILED, ("start < K;", "start + TILE <= K;"), (4, 4, 20))
course("sum reset", TILED, ("        for (int k", "        sum = 0; for (int k"), (4, 4, 20))
course("infinity", TILED, ("(row < M && start + tx < K)", "row * K + start + tx < M * K"), [4, 5])
course("padded with ones", TILED, (": 0;", ": 1;"), RAGGED)
course("register tile", "matmul/register_tiles", ("a[i] * b[j]", "a[j] * b[i]"), (9, 9, 8))
course("shuffles stop", "matvec/warp_per_row", ("half > 0", "half > 1"), (2, 40))
course("shuffles repeat", "matvec/warp_per_row", ("col += 32", "col += 16"), (2, 40))
course("tree stops", "matvec/block_tree", ("WIDTH / 2", "WIDTH / 4"), (2, 200))
course(
    "tensor cores",
    "tensor/wmma_direct",
    ("half, row_major> b", "half, col_major> b"),
    16,
    dtype="float16",
)

SPLIT = """
__global__ void clear(float* y) { y[threadIdx.x] = 0; }
__global__ void parts(const float* A, const float* x, float* part, int N) {
    int row = blockIdx.x, col = threadIdx.x;
    part[row * N + col] = A[row * N + col] * x[col];
}
__global__ void gather(const float* part, float* y, int N) {
    atomicAdd(&y[blockIdx.x], part[blockIdx.x * N + threadIdx.x]);
}"""


def split(kernels, A, x, y, order=("clear", "parts", "gather")):
    (M, N), part = A.shape, lab.empty(A.shape)
    launches = {"clear": (1, M, y), "parts": (M, N, A, x, part, N), "gather": (M, N, part, y, N)}
    for name in order:
        grid, block, *args = launches[name]
        kernels[name][grid, block](*args)


TWICE = functools.partial(split, order=("clear", "parts", "gather", "gather"))
LATE = functools.partial(split, order=("clear", "parts", "gather", "clear"))
own("atomics", SPLIT, ("x[col]", "x[row]"), split, "matvec", shapes=[(3, 5)])
own("not zeroed", SPLIT, (), TWICE, "matvec", shapes=[(3, 5)])
own("zeroed too late", SPLIT, (), LATE, "matvec", shapes=[(3, 5)])

ASYNC = """#include <cuda_pipeline.h>
__global__ void add(const float* x, const float* y, float* z) {
    __shared__ float4 held[8];
    if (threadIdx.x < 8) __pipeline_memcpy_async(&held[threadIdx.x], x + threadIdx.x, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    z[threadIdx.x] = ((float*)held)[threadIdx.x] + y[threadIdx.x];
}"""
own(
    "asynchronous copy",
    ASYNC,
    ("x + threadIdx.x", "x + threadIdx.x / 2 * 4"),
    lambda k, *a: k["add"][1, 32](*a),
    "add",
    shapes=[32],
)


def normal(*shapes):
    return lambda rng, *n: [rng.standard_normal([n[i] for i in s], np.float32) for s in shapes]


def softmax(X):
    powers = np.exp(X - X.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


SOFTMAX = """
__global__ void softmax(const float* X, float* out, int N) {
    const float* row = X + blockIdx.x * N;
    float top = -INFINITY, total = 0;
    for (int j = 0; j < N; ++j) top = fmaxf(top, row[j]);
    for (int j = 0; j < N; ++j) total += expf(row[j] - top);
    out[blockIdx.x * N + threadIdx.x] = expf(row[threadIdx.x] - top) / total;
}"""
ROWS = lab.Operation("softmax", softmax, normal((0, 1)), [(3, 6)])


def by_rows(kernels, X, out):
    kernels["softmax"][len(X), X.shape[1]](X, out, X.shape[1])


own("softmax stops", SOFTMAX, ("j < N", "j < N - 1"), by_rows, ROWS)
own("softmax's row", SOFTMAX, ("X + blockIdx.x * N", "X + blockIdx.x"), by_rows, ROWS)
own("softmax's formula", SOFTMAX, ("expf(row[j] - top)", "expf(row[j])"), by_rows, ROWS)

CONVOLUTION = """__constant__ float mask[3];
__global__ void slide(const float* x, float* out, int n) {
    float sum = 0;
    for (int j = 0; j < 3; ++j) sum += x[threadIdx.x + j] * mask[j];
    out[threadIdx.x] = sum;
}"""
SLIDE = lab.Operation("slide", lambda x, mask: np.correlate(x, mask), normal((0,), (1,)), [(9, 3)])


def slide(kernels, x, mask, out):
    kernels["slide"].variable("mask").set(mask)
    kernels["slide"][1, len(out)](x, out, len(x))


own("flipped mask", CONVOLUTION, ("mask[j]", "mask[2 - j]"), slide, SLIDE)


def smooth(kernels, x, out):
    kernels["slide"].variable("mask").set([1, 2, 3])
    kernels["slide"][1, len(out)](x, out, len(x))


SMOOTH = lab.Operation(
    "smooth", lambda x: np.correlate(x, np.float32([1, 2, 3])), normal((0,)), [9]
)
own("weights from the host", CONVOLUTION, ("mask[j]", "mask[2 - j]"), smooth, SMOOTH)

COUNT = """
__global__ void count(const unsigned char* text, int* out) {
    atomicAdd(&out[text[threadIdx.x] / 4], 1);
}"""
HISTOGRAM = lab.Operation(
    "histogram",
    lambda text: np.bincount(text // 4, minlength=4).astype(np.int32),
    lambda rng, n: rng.integers(0, 16, n, np.uint8),
    [20],
    zeroed=True,
)
own("wrong bins", COUNT, ("/ 4", "% 4"), lambda k, *a: k["count"][1, 20](*a), HISTOGRAM)

FUSED = """
__global__ void fused(const float* X, const float* bias, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = X[i] + bias[threadIdx.x];
    if (sum < 0) out[i] = 0; else out[i] = sum;
}"""
RELU = lab.Operation(
    "relu", lambda X, bias: np.maximum(X + bias, 0), normal((0, 1), (1,)), [(4, 4)]
)
own(
    "bias by row",
    FUSED,
    ("bias[threadIdx", "bias[blockIdx"),
    lambda k, *a: k["fused"][4, 4](*a),
    RELU,
)


def in_numba():
    from numba import cuda, float32

    @cuda.jit
    def tiled(A, B, C):
        tile = cuda.shared.array((4, 4), float32)
        col, row = cuda.grid(2)
        tile[col, row] = B[row, col]
        cuda.syncthreads()
        total = 0.0
        for k in range(4):
            total += A[row, k] * tile[k, col]
        C[row, col] = total

    return lab.check(lab.from_numba(tiled)[1, (4, 4)], shapes=[4])


def on_cpu():
    return lab.check(lab.on_cpu(lambda A, B, C: np.matmul(A.T, B, out=C)), shapes=[4])


CASES["numba"] = in_numba
CASES["on the CPU"] = on_cpu
CASES["no launch"] = lambda: lab.check(lambda A, B, C: None)
CASES["over budget"] = lambda: lab.check(
    lab.launcher("matmul/naive"), budget={"global_load_sectors": 5000}, shapes=[4]
)

GREY = """__constant__ float weights[3] = {0.21f, 0.72f, 0.07f};
__global__ void grey(const unsigned char* rgb, float* out) {
    float sum = 0;
    for (int c = 0; c < 3; ++c) sum += weights[c] * rgb[3 * threadIdx.x + c];
    out[threadIdx.x] = sum;
}"""
SHADES = lab.Operation(
    "grey",
    lambda rgb: rgb @ np.float32([0.21, 0.72, 0.07]),
    lambda rng, n: rng.integers(0, 256, (n, 3), np.uint8),
    [8],
)
own("wrong weight", GREY, ("0.72f", "0.27f"), lambda k, *a: k["grey"][1, 8](*a), SHADES)


def exercise(case, name, changes, shape):
    """An exercise's solution, edited."""

    def verdict():
        sheet = sheets()[name]
        answer = replace(sheet, cuda=edited(sheet.cuda, *changes)).worked_answer(name)
        return lab.check(answer, sheet.task, budget=sheet.limits, shapes=[shape])

    CASES[case] = verdict


exercise("minimum of one tile", "cheapest-trips", ("start + tx", "tx"), (16, 16, 32))
exercise("zeros win", "guard-paths", (": -INFINITY", ": 0"), 1)
exercise("count of the wrong row", "share-a-row", ("scores[i] = mine", "scores[i] = A[i]"), 8)
exercise("count of too many", "share-a-row", ("< mine", "<= mine"), 1)
exercise("byte sum", "blur", ("int sum", "unsigned char sum"), (3, 5))
exercise("overflow", "row-softmax", (" - most", ""), (2, 5))
exercise(
    "flat guard",
    "weighted-product",
    (
        "(row < M && start + tx < K)",
        "row * K + start + tx < M * K",
        "w[start + tx]",
        "w[(start + tx) % K]",
    ),
    (19, 3, 45),
)


def public(name):
    """One of the kernels that are written after public bug reports."""
    (case,) = (case for case in stored("cases/cases.json") if case["name"] == name)
    source = (DATA / "cases" / f"{name}.cu").read_bytes().decode()
    launch = lab.compile(source)[case["kernel"]][case["grid"], case["block"]]
    shape = case["shape"]
    return lab.check(lambda *a: launch(*a, *shape), case["op"], case["dtype"], shapes=[shape])


CASES["mm01"] = functools.partial(public, "mm01")
CASES["mm20"] = functools.partial(public, "mm20")
