"""What only a real GPU can show."""

import numpy as np
import pytest

import expressions
import matmul_lab as lab
from matmul_lab.course.exercises import sheets, worked_answer
from matmul_lab.gemm.catalog import NAMES, launcher_for
from support import course_launches, kernel, on_both, operands, python, traced

pytestmark = pytest.mark.gpu


def assert_same_bits(launch, shape, dtype=np.float32):
    a, b, out = operands(shape, dtype)
    simulated, real = on_both(launch, a, b, out_shape=out.shape, dtype=dtype)
    assert simulated.tobytes() == real.tobytes()
    np.testing.assert_allclose(real, a @ b, atol=1e-3)


@pytest.mark.parametrize(("name", "defines", "shape"), list(course_launches()))
def test_course_kernels_give_the_simulators_bits(name, defines, shape):
    assert_same_bits(lab.launcher(name, **defines), shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("shape", [(311, 115, 312), (5000, 300), (3, 5000)])
def test_products_give_the_simulators_bits(shape, dtype):
    assert_same_bits(lab.matmul if len(shape) == 3 else lab.matvec, shape, dtype)


def test_the_vector_kernel_gives_the_simulators_bits():
    add, (x, y) = lab.load("basics/add")["add"], expressions.inputs("float")[:2]
    simulated, real = on_both(lambda *a: add[3, 100](*a, 256), x, y, out_shape=256, dtype="f4")
    assert simulated.tobytes() == real.tobytes() == (x + y).tobytes()


def test_a_numba_kernel_gives_the_simulators_bits():
    from numba_kernels import tiled_matmul

    assert_same_bits(tiled_matmul, (50, 70, 45))


@pytest.mark.parametrize(("c_type", "expression"), expressions.cases(expressions.EXACT))
def test_instructions_give_the_simulators_bits(c_type, expression):
    launch, inputs = expressions.launch(c_type, expression), expressions.inputs(c_type)
    simulated, real = on_both(launch, *inputs, out_shape=expressions.SIZE, dtype=inputs.dtype)
    assert simulated.tobytes() == real.tobytes()


@pytest.mark.parametrize("name", [name for name, sheet in sheets().items() if sheet.cuda])
def test_solutions_pass_on_the_gpu_too(name):
    verdict = lab.exercise(name).check(worked_answer(name))
    assert verdict and "and on the" in verdict.note


def test_cupy_arrays_are_taken_and_returned_as_they_are():
    import cupy

    a, b, _ = operands((33, 20, 17), whole=True)
    result = lab.matmul(cupy.asarray(a), cupy.asarray(b))
    assert isinstance(result, cupy.ndarray) and np.array_equal(result.get(), a @ b)
    assert np.array_equal(cupy.asarray(lab.to_device(a)).get(), a)
    assert np.array_equal(lab.matmul(cupy.asarray(b).T, cupy.asarray(a).T).get(), b.T @ a.T)
    assert np.array_equal(lab.matmul(cupy.asarray(a)[::-2], cupy.asarray(b)).get(), a[::-2] @ b)
    with pytest.raises(lab.LaunchError, match="shares memory"):
        lab.matmul(result[:20], result[:20], out=result[:20])


def test_a_trace_sees_that_a_cupy_view_is_misaligned():
    import cupy

    copy = kernel("__global__ void copy(const float4* a, float4* b) { *b = *a; }")
    assert traced(copy[1, 1], cupy.ones(8, "f4")[1:], lab.empty(4)).faults[0].kind == "misaligned"


def test_more_rows_than_one_grid_covers():
    a, b, _ = operands((2_200_000, 2, 3), whole=True)
    assert np.array_equal(lab.matmul(a, b), a @ b)


def test_printf_reaches_python(capsys):
    lab.load("basics/hello")["hello"][1, 2]()
    assert "block 0, thread 1: my index is 1" in capsys.readouterr().out


def test_dynamic_shared_memory_up_to_the_gpus_limit():
    last = kernel("""__global__ void last(float* out, int n) {
        extern __shared__ float s[]; s[n - 1] = 7; __syncthreads(); out[0] = s[n - 1]; }""")
    out = np.zeros(1, np.float32)
    last[1, 1](out, 15000, shared_bytes=60000)
    assert out[0] == 7
    with pytest.raises(lab.LaunchError, match="shared memory"):
        last[1, 1](out, 1, shared_bytes=1 << 20)


def test_a_poisoned_context_asks_for_a_restart():
    code = """if True:
        import matmul_lab as lab
        wild = lab.compile("__global__ void wild(float* a) { a[1LL << 40] = 1; }")["wild"]
        a = lab.zeros(1)
        with lab.unchecked():
            wild[1, 1](a)
        for attempt in (a.get, lambda: lab.zeros(1), lambda: wild[1, 1](a)):
            try:
                attempt()
            except lab.KernelFault as error:
                print(error)"""
    assert python(code).stdout.count("Restart the notebook's kernel") == 3


def test_check_keeps_a_faulty_kernel_off_the_gpu():
    source = lab.source("matmul/naive").replace("C[row * N + col]", "C[(1LL << 36) + col]")
    assert not lab.check(launcher_for("matmul/naive", kernel(source)))
    assert lab.check(lab.launcher(NAMES[0]))


def test_a_pointer_that_is_stored_on_the_gpu_may_be_followed_but_not_one_to_the_host():
    follow = kernel("__global__ void k(const size_t* to) { **(float* const*)to = 7; }")
    target, on_host = lab.zeros(1), np.zeros(1, np.float32)
    with pytest.raises(lab.KernelFault, match="off the GPU"):
        follow[1, 1](np.array([on_host.ctypes.data], np.uint64))
    follow[1, 1](np.array([target.__cuda_array_interface__["data"][0]], np.uint64))
    assert target.get() == 7


def test_a_result_that_is_wrong_only_at_full_size_is_not_timed():
    source = lab.source("matmul/naive").replace("k < K", "k < min(K, 200)")
    launchers = {"short": launcher_for("matmul/naive", kernel(source)), "good": lab.matmul}
    timings = lab.benchmark(launchers, [256])
    assert timings["short", 256].origin == "wrong result"
    good = timings["good", 256]
    assert good.origin.startswith("measured on") and 0 < good.low <= good.seconds <= good.high
