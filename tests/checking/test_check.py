import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab import grading
from matmul_lab.devices.simulator import search
from matmul_lab.gemm.catalog import launcher_for
from support import UNKNOWN_INSTRUCTION, kernel


def naive_with(old, new, **defines):
    source = lab.source("matmul/naive")
    assert old in source
    return launcher_for(
        "matmul/naive", kernel(source.replace(old, new).replace("const T*", "T*"), **defines)
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("C[row * N + col]", "C[col * M + row]", "transposed"),
        (" * B[k * N + col]", "", "is wrong"),
        ("= sum;", "= sum; if (M * N == 1) A[0] = 0;", "changed its input A"),
        ("= sum;", "= NAN;", "is nan"),
        ("col < N)", "col < N - 1)", "left unwritten"),
        ("k < K", "k < min(K, 1099)", "K = 1100"),
        ("= sum;", "= sum == (int)sum ? sum : sum * 1.001f;", "random numbers"),
        ("k < K", "K", "out-of-bounds"),
    ],
)
def test_wrong_kernels_fail(old, new, words):
    verdict = lab.check(naive_with(old, new))
    assert not verdict and words in repr(verdict)


def test_too_little_precision_fails():
    assert not lab.check(naive_with("T sum", "float sum", T="double"), dtype=np.float64)
    assert not lab.check(naive_with("T sum", "float sum", T="int"), dtype=np.int32)


def test_a_guard_on_the_flat_index_fails():
    verdict = lab.check(launcher_for("matmul/tiled", lab.load("bugs/flat_guard")["flat_guard"]))
    assert "infinity" in verdict.heading


def test_the_smallest_failing_shape_is_shown_with_its_map():
    verdict = lab.check(
        naive_with("= sum;", "= sum + (col == 2);"), shapes=[(9, 9, 9), (2, 4, 3), 2]
    )
    assert "M = 2, N = 4, K = 3" in verdict.heading and "..X.\n..X." in repr(verdict)


def test_a_launcher_that_raises_or_does_nothing_fails():
    assert "ZeroDivisionError" in repr(lab.check(lambda A, B, C: 1 / 0))
    assert "left unwritten" in repr(lab.check(lambda A, B, C: None))
    markup = lab.check(lambda A, B, C: int("<b>"))._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;" in markup


def test_what_the_simulator_cannot_run_is_not_checked(simulator):
    verdict = lab.check(naive_with("T sum = 0", f"T sum = 0; {UNKNOWN_INSTRUCTION}"))
    assert not verdict and verdict.status == "not checked" and "pmevent" in verdict.details


@pytest.mark.parametrize(("size", "passes"), [(200_000, True), (240_000, False)])
def test_shared_memory_is_limited_as_on_the_largest_gpu(simulator, size, passes):
    naive = lab.load("matmul/naive")["naive"]
    verdict = lab.check(
        lambda A, B, C: naive[1, 1](A, B, C, 1, 1, 1, shared_bytes=size), shapes=[1]
    )
    assert verdict.status == ("passed" if passes else "failed")


def test_a_budget_grades_the_method():
    options = {"budget": {"global_load_sectors": 5000, "bank_conflicts": 0}, "shapes": [8]}
    assert lab.check(lab.launcher("matmul/tiled"), **options)
    assert "32,768" in lab.check(lab.launcher("matmul/naive"), **options).details
    assert "bank_conflicts" in lab.check(lab.launcher("matmul/tiled_transposed"), **options).details
    assert not lab.check(lab.on_cpu(lambda A, B, C: np.matmul(A, B, out=C)), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"op": "conv"},
        {"dtype": "i8"},
        {"budget": {"speed": 1}},
        {"shapes": []},
        {"shapes": [(1, 2)]},
        {"shapes": "64"},
        {"shapes": [2.5]},
        {"dtype": "nope"},
        {"budget": 5000},
        {"budget": {"flops": "few"}},
        {"seed": None},
        {"seed": -1},
    ],
)
def test_bad_options(options):
    with pytest.raises(lab.InputError):
        lab.check(lab.matmul, **options)


def test_a_kernel_is_not_a_launcher():
    with pytest.raises(lab.InputError, match="launcher is a Python function"):
        lab.check(lab.load("matmul/naive")["naive"])


@pytest.mark.parametrize("shapes", [4, np.array([[5, 7, 3]]), np.array([4]), iter([4])])
def test_shapes_in_other_forms(shapes):
    assert lab.check(lab.launcher("matmul/naive"), shapes=shapes).heading == "Passed on 1 shape."


ANY_BLOCK = """__global__ void k(const float* A, const float* B, float* C, int M, int N, int K) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int i = 0; i < K; ++i) sum += A[row * K + i] * B[i * N + col];
    C[row * N + col] = sum; }"""


@pytest.mark.parametrize(
    ("configure", "words"),
    [
        (lambda M, N, K: ((1, M), N, 0), "4,100 threads"),
        (lambda M, N, K: ((4, M), 512, 0), "N = 4100"),
        (lambda M, N, K: ((lab.cdiv(N, 16), 128), (16, 16), 0), "M = 4100"),
        (lambda M, N, K: ((16, 16), (lab.cdiv(N, 16), lab.cdiv(M, 16)), 0), "65,536 threads"),
        (lambda M, N, K: ((lab.cdiv(N, 32), M), 32, M * N // 8), "2,097,152 bytes"),
    ],
)
def test_a_launch_that_does_not_grow_with_its_matrices_fails(configure, words):
    def launcher(A, B, C):
        grid, block, shared_bytes = configure(*C.shape, len(B))
        k[grid, block](A, B, C, *C.shape, len(B), shared_bytes=shared_bytes)

    k = kernel(ANY_BLOCK)
    verdict = lab.check(launcher)
    assert not verdict and words in repr(verdict)


def test_a_shape_too_large_to_simulate_takes_no_memory(simulator):
    verdict = lab.check(lab.launcher("matmul/naive"), shapes=[1_000_000])
    assert verdict.status == "not checked" and "2,560 MB" in verdict.details


def test_a_caveat_reaches_the_verdict_and_the_grader(monkeypatch, capsys):
    def launcher(A, B, C):
        k[(3, 3), (16, 16)](A, B, C, *C.shape, len(B))

    k = kernel(ANY_BLOCK)
    monkeypatch.setattr(search, "checking_build", lambda program: search.load(program.ptx()))
    verdict = lab.check(launcher, shapes=[40])
    grading.require(launcher, k, shapes=[40])
    for text in (repr(verdict), verdict._repr_mimebundle_()["text/html"], capsys.readouterr().out):
        assert "Passed" in text and "in optimised code" in " ".join(text.split())


def test_a_numba_kernel_that_is_launched_directly_is_pointed_to_from_numba(simulator):
    from numba import cuda

    @cuda.jit
    def add(x, y, z):
        z[0] = x[0] + y[0]

    assert "from_numba" in lab.check(lambda *arrays: add[1, 1](*arrays), "add").details


def test_a_launcher_s_own_trace_hides_no_fault():
    racy = lab.compile(lab.source("matmul/tiled").replace("__syncthreads();", "", 1))["tiled"]

    def launcher(A, B, C):
        with lab.trace():
            racy[1, (16, 16)](A, B, C, 4, 4, 4)

    verdict = lab.check(launcher, shapes=[4])
    assert not verdict and verdict.details.startswith("race")


def test_a_kernel_that_never_compiled_is_more_than_a_name_error():
    verdict = lab.check(eval("lambda A, B, C: my_kernel[1, 1](A, B, C)"))
    assert "'my_kernel' is not defined" in verdict.details and "did not compile" in verdict.details
