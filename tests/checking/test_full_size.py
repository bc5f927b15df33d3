"""A pass, and a time, mean that the kernel would work on a GPU at that size."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.full_size import failure_at
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.ladder import speeds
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

    assert failure_at(launcher, PROBLEMS["add"], (1 << 22,), np.dtype("f4"), False) is None


def test_a_histogram_that_counts_only_the_first_bytes_gets_no_time():
    capped = edited_solution("histogram", {"lab.cdiv(data.size, 8192)": "min(132, len(data))"})
    timings = lab.exercise("histogram").benchmark(capped)
    assert [row.name for row in timings.rows] == ["worked solution"]
    assert "wrong at n = 16777216" in timings.notes[0]
