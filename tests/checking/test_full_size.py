"""A pass, and a time, mean that the kernel would work on a GPU at that size."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.gemm import speeds
from matmul_lab.timing.limits import too_fast
from support import UNKNOWN_INSTRUCTION, edited_solution, kernel

pytestmark = pytest.mark.usefixtures("simulator")
NAIVE = lab.source("matmul/naive")
ADD = """
__global__ void add(const float* x, const float* y, float* z, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    BODY
}"""
RIGHT = "if (i < n) z[i] = x[i] + y[i];"


def naive_with(old, new, most_blocks=10**9):
    assert old in NAIVE
    edited = kernel(NAIVE.replace(old, new))

    def launch(A, B, C):
        grid = [min(lab.cdiv(side, 16), most_blocks) for side in reversed(C.shape)]
        edited[tuple(grid), (16, 16)](A, B, C, *C.shape, len(B))

    return launch


def adder(body, most_blocks=10**9):
    add = kernel(ADD.replace("BODY", body))
    return lambda x, y, z: add[min(lab.cdiv(len(x), 256), most_blocks), 256](x, y, z, len(x))


def origins(launcher, sizes, op="matmul"):
    timings = lab.benchmark({"mine": launcher}, sizes, op, cublas=False)
    return [timings["mine", size].origin.split(" for ")[0] for size in sizes]


def test_an_int_that_overflows_only_at_full_size_fails():
    launcher = naive_with("T sum = 0;", "if (M * N * K <= 0) return; T sum = 0;")
    assert "Right on small shapes, but wrong at M = 4096" in lab.check(launcher).heading
    assert origins(launcher, [256, 4096]) == ["predicted", "wrong result"]


def test_a_sum_that_stops_early_only_at_full_size_fails():
    heading = lab.check(naive_with("k < K", "k < min(K, 2048)")).heading
    assert "Right on small shapes, but wrong at M = 4096" in heading


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("k < K", "k < min(K, 1024)"),  # it stops early
        ("sum += A[", "sum += (k < 2000 ? 1 : 2) * A["),  # it does all the work, wrongly
    ],
)
def test_a_sum_that_is_wrong_only_at_full_size_gets_no_time(old, new):
    assert origins(naive_with(old, new), [256, 2048]) == ["predicted", "wrong result"]


def test_a_grid_that_stops_growing_needs_a_stride_loop():
    strided = "for (; i < n; i += gridDim.x * blockDim.x) z[i] = x[i] + y[i];"
    assert origins(adder(RIGHT, 132), [2**12, 2**22], "add") == ["predicted", "wrong result"]
    assert origins(adder(strided, 132), [2**12, 2**22], "add") == ["predicted"] * 2
    assert lab.check(adder(strided, 132), "add") and not lab.check(adder(RIGHT, 132), "add")


@pytest.mark.parametrize("arch", [800, 860, 900])
def test_every_arm_that_a_gpu_would_compile_is_checked(arch):
    def arms(newer):
        return adder(f"#if __CUDA_ARCH__ >= {arch}\n{newer}\n#else\n{RIGHT}\n#endif")

    wrong = arms(RIGHT.replace("+", "-"))
    assert f"(sm_{arch // 10}) would compile it" in lab.check(wrong, "add").heading
    assert origins(wrong, [4096], "add") == ["wrong result"]
    assert lab.check(arms("if (i < n) z[i] = y[i] + x[i];"), "add")


def test_what_nothing_has_checked_gets_no_time():
    launcher = adder(f"{UNKNOWN_INSTRUCTION}; {RIGHT}")
    timings = lab.benchmark({"mine": launcher}, [4096], "add")
    assert timings["mine", 4096].origin == "not checked"
    assert timings.plot(title="A gain").get_suptitle().startswith("No time for mine")


def test_a_launch_that_no_gpu_takes_is_not_called_a_wrong_result():
    timings = lab.benchmark({"wide": lab.launcher("matmul/tiled", TILE=64)}, [4096])
    assert timings["wide", 4096].origin == "cannot launch" and not timings.wrong
    assert timings.plot().get_suptitle() == "No time for wide: it cannot launch"


@pytest.mark.parametrize(
    ("op", "shape", "dtype", "real", "impossible"),
    [
        ("matmul", (4096,) * 3, "f4", 2.7e-3, 4.6e-5),
        ("matmul", (4096,) * 3, "f2", 1.7e-4, 2e-5),
        ("matvec", (16384,) * 2, "f4", 3.4e-4, 1e-4),
        ("add", (1 << 20,), "f4", 4e-6, 4e-7),
    ],
)
def test_the_limit_of_speed_lies_between_the_best_and_the_absurd(
    op, shape, dtype, real, impossible
):
    problem = speeds.of_gpu(None), PROBLEMS[op], shape, np.dtype(dtype)
    assert not too_fast(real, *problem) and too_fast(impossible, *problem)


def test_a_rate_above_the_memorys_is_not_shown_even_for_a_right_kernel():
    first = lab.Operation(
        "first", lambda x: x[:1], lambda rng, n: [rng.random(n, np.float32)], shapes=[1, 100]
    )
    copy = kernel("__global__ void k(const float* x, float* y) { *y = *x; }")
    assert origins(lambda x, y: copy[1, 1](x, y), [1 << 24], first) == ["faster than is possible"]


@pytest.mark.parametrize("excess", [1.2, 2, 5, 256])
def test_a_grid_that_is_only_too_large_is_no_cause_for_doubt(excess):
    add = kernel(ADD.replace("BODY", RIGHT.replace("i < n", "blockIdx.x <= n / 256 && i < n")))

    def launcher(x, y, z):
        add[int(excess * lab.cdiv(len(x), 256)), 256](x, y, z, len(x))

    assert origins(launcher, [1 << 22], "add") == ["predicted"]


def test_a_histogram_that_counts_only_the_first_bytes_gets_no_time():
    capped = edited_solution("histogram", {"lab.cdiv(data.size, 8192)": "min(132, len(data))"})
    timings = lab.exercise("histogram").benchmark(capped)
    assert [row.name for row in timings.rows] == ["worked solution"]
    assert "Right on small shapes, but wrong" in timings.notes[0]


SPLIT = """
__global__ void split(const float* A, const float* B, float* C, int M, int N, int K) {
    int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = blockIdx.z * 256; k < min(K, blockIdx.z * 256 + 256); ++k)
        sum += A[row * K + k] * B[k * N + col];
    atomicAdd(&C[row * N + col], sum);
}"""


@pytest.mark.parametrize(
    ("most", "update", "origin"),
    [
        ((999, 999, 999), "atomicAdd(&C[row * N + col], sum)", "predicted"),
        ((999, 255, 999), "atomicAdd(&C[row * N + col], sum)", "wrong result"),
        ((999, 999, 4), "atomicAdd(&C[row * N + col], sum)", "wrong result"),
        ((999, 999, 999), "C[row * N + col] += sum", "wrong result"),
    ],
)
def test_launches_that_feed_one_another_are_tried_where_their_grids_change(most, update, origin):
    split = kernel(SPLIT.replace("atomicAdd(&C[row * N + col], sum)", update))

    def launcher(A, B, C):
        (M, K), N = A.shape, B.shape[1]
        lab.load("basics/add")["add"][lab.cdiv(C.size, 256), 256](
            *[lab.zeros(C.shape)] * 2, C, C.size
        )
        grid = tuple(map(min, most, (lab.cdiv(N, 16), lab.cdiv(M, 16), lab.cdiv(K, 256))))
        split[grid, (16, 16)](A, B, C, M, N, K)

    assert origins(launcher, [4096]) == [origin]


@pytest.mark.parametrize("is_right", [True, False])
def test_a_fixed_grid_is_checked_where_its_loop_goes_round_again(is_right):
    strided = kernel(f"""
    __global__ void k(const float* A, const float* B, float* C, int M, int N, int K) {{
        float sum = 0;
        for (int i = blockIdx.x * 256 + threadIdx.x; i < M * N; i += gridDim.x * 256) {{
            {"sum = 0;" * is_right}
            for (int k = 0; k < K; ++k) sum += A[i / N * K + k] * B[k * N + i % N];
            C[i] = sum;
        }}
    }}""")
    verdict = lab.check(lambda A, B, C: strided[132, 256](A, B, C, *C.shape, len(B)))
    assert bool(verdict) == is_right


def test_a_kernel_for_squares_alone_is_not_blamed_for_other_shapes():
    square = kernel("""
    __global__ void k(const float* A, const float* B, float* C, int n) {
        for (int i = blockIdx.x * 256 + threadIdx.x; i < n * n; i += gridDim.x * 256) {
            float sum = 0;
            for (int k = 0; k < n; ++k) sum += A[i / n * n + k] * B[k * n + i % n];
            C[i] = sum;
        }
    }""")
    assert origins(lambda A, B, C: square[132, 256](A, B, C, len(A)), [512]) == ["predicted"]


def test_a_grid_of_a_block_for_each_element_is_predicted_to_be_slower():
    naive, A = kernel(NAIVE), lab.empty((1024, 1024))
    seconds = []
    for side in (64, 1024):
        with lab.predict() as p:
            naive[(side, side), (16, 16)](A, A, lab.empty(A.shape), 1024, 1024, 1024)
        seconds.append(p.seconds)
    assert seconds[1] > 2 * seconds[0] and "Only 4,096 of its 1,048,576 blocks" in repr(p)
