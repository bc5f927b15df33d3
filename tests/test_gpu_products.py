"""The fast kernels, `lab.matmul` and `lab.matvec` on a real GPU, at sizes that only it can take."""

import functools
import math

import numpy as np
import pytest

import float32_data
import matmul_lab as lab
import sanitized
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.checking.trials import RANDOM, Trial
from matmul_lab.gemm import choice, pieces, plans, speeds
from matmul_lab.gemm.forms import Product
from matmul_lab.launch import devices
from matmul_lab.launch.arrays import as_buffer
from support import HOPPER, SIDE, TENSOR, cases, exact, on_both, operands, product

pytestmark = pytest.mark.gpu

# On an H100, lab.matmul takes these with large tiles, with small ones, and with split sums.
LARGE, SMALL, SPLIT = (1536, 1408, 64), (1024, 1024, 64), (256, 256, 8192)
GRID_ROWS = 65535 * 128
PERIOD = 4_194_301  # a prime, so that an index that wraps round finds other numbers


@pytest.fixture
def cupy():
    import cupy

    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


def problem_of(shape):
    return PROBLEMS["matmul" if len(shape) == 3 else "matvec"]


def assert_equal(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    wrong = np.argwhere(got != expected)
    assert len(wrong) == 0, f"{len(wrong):,} are wrong, from {wrong[0]} to {wrong[-1]}"


def assert_right(launch, shape, dtype, repeats=1):
    """Whole numbers come out exactly, and others within the error bound and alike every time."""
    a, b, out = operands(shape, dtype, whole=True)
    launch(lab.to_device(a), lab.to_device(b), out)
    assert_equal(out.get(), exact(a, b))
    if dtype == "int32":
        return
    trial = Trial(problem_of(shape), shape, np.dtype(dtype), RANDOM)
    a, b = trial.inputs()
    A, B = lab.to_device(a), lab.to_device(b)
    outs = [lab.empty(out.shape, dtype) for _ in range(repeats)]
    for each in outs:
        launch(A, B, each)
    first = outs[0].get()
    failure = trial.judge(a, b, first)
    assert not failure, failure.reason
    for each in outs[1:]:
        assert_equal(each.get().view(np.uint16), first.view(np.uint16))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("matmul/pipelined", (1100, 132, 20)),
        ("matmul/stream_k", (132, 136, 300)),
        ("matmul/stream_k", (131, 133, 299)),
        ("matmul/split_k", (40, 36, 1100)),
        ("matmul/split_k", (41, 37, 1099)),
        ("matvec/row_pieces", (3, 40_001)),
        ("matvec/short_rows", (300, 20)),
    ],
)
def test_bands_and_split_sums_give_the_simulators_bits(name, shape):
    a, b, out = operands(shape)
    simulated, real = on_both(lab.launcher(name), a, b, out_shape=out.shape, dtype="f4")
    assert_equal(real.view(np.uint32), simulated.view(np.uint32))
    assert not Trial(problem_of(shape), shape, a.dtype, RANDOM).judge(a, b, real)


@pytest.mark.parametrize("ragged", [0, 3])
@pytest.mark.parametrize(
    ("waves", "K"),
    [(0.02, 5000), (0.7, 1000), (1, 40), (1.1, 300)],
    ids=["many shares a tile", "shares that span tiles", "a whole wave", "a wave and more"],
)
def test_stream_k(waves, K, ragged):
    down = math.ceil(
        waves * devices.gpu().spec.multiprocessors
    )  # two tiles across, two blocks on each
    shape = (128 * down - ragged, 256 - ragged, K - ragged)
    assert_right(lab.launcher("matmul/stream_k"), shape, "float32", repeats=4)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (128, 128, 64), (131, 133, 67), (136, 264, 72), (1100, 1040, 528)], ids=str
)
@pytest.mark.parametrize("name", TENSOR)
def test_tensor_kernels(name, shape):
    assert_right(lab.launcher(name), shape, "float16", repeats=4)


@pytest.mark.parametrize("tool", sanitized.TOOLS)
def test_compute_sanitizer_finds_nothing_in_tensor_kernels(tool):
    sanitized.assert_clean("tensor", tool)


HOPPER_SHAPES = {
    "the smallest": (1, 8, 8),
    "one row": (1, 1032, 520),
    "whole tiles": (256, 256, 64),
    "K under 64": (300, 264, 40),
    "three tiles down, ragged K": (384, 520, 328),
    "many turns of the ring": (130, 72, 4104),
    # 21 x 9 tiles of 128 x 256, and a short last band of pairs.
    "more tiles than multiprocessors": (2600, 2056, 328),
    "many tiles of one phase": (55_001, 8, 24),
}


@pytest.mark.parametrize("shape", HOPPER_SHAPES.values(), ids=list(HOPPER_SHAPES))
@pytest.mark.parametrize("name", [*HOPPER, "lab.matmul"])
def test_float16_on_shapes_that_suit_hopper(name, shape):
    if name in HOPPER and devices.gpu().spec.arch != 90:
        pytest.skip("needs sm_90")
    assert_right(lab.launcher(name) if name in HOPPER else lab.matmul, shape, "float16", repeats=8)


@pytest.mark.parametrize("shape", [(2048, 2048, 2048), (3001, 2999, 531)], ids=str)
@pytest.mark.parametrize("kind", float32_data.SPLIT | float32_data.PLAIN)
def test_large_float32_is_no_less_exact_than_cublas(cupy, kind, shape):
    a, b = map(cupy.asarray, float32_data.make(kind, *shape))
    got = lab.matmul(a, b)
    assert got.tobytes() == lab.matmul(a, b).tobytes()
    product = Product(*shape, a.dtype)
    way = choice.best(product, target := speeds.target())
    plain = cupy.empty_like(got)
    plans.prepare(way, product, target)(*map(as_buffer, (a, b, plain)))
    if kind in float32_data.PLAIN or kind == "small whole numbers":
        assert got.tobytes() == plain.tobytes()
    elif pieces.would_gain(product, target, way.nanoseconds):
        assert float32_data.error(got, a, b) <= float32_data.error(a @ b, a, b)
        assert got.tobytes() != plain.tobytes()


def test_float16_products_pass_the_check():
    verdict = lab.check(
        lab.matmul, dtype=np.float16, shapes=[(5, 7, 3), (19, 37, 45), (72, 8, 200)]
    )
    assert verdict and "and on the" in verdict.note, verdict


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases(
        [LARGE, SMALL, SPLIT, (1535, 1407, 61), (1023, 1021, 67), (255, 253, 8191), (33, 70, 45)]
        + [(1, 1, 1), (1, 20_000, 9), (20_000, 1, 9), (1100, 1200, 1), (1, 1, 20_000)]
        + [(1, 1), (70_000, 1), (1, 70_000), (999, 777), (7, 3001), (70, 50_001)]
    ),
)
def test_products(shape, dtype):
    assert_right(product, shape, dtype, repeats=3)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases([(0, 8, 8), (8, 0, 8), (8, 8, 0), (131, 133, 0), (0, 8), (8, 0), SPLIT, (3, 40_001)]),
)
def test_the_result_is_the_kind_of_array_that_a_is(cupy, shape, dtype):
    a, b, _ = operands(shape, dtype, whole=True)
    expected = exact(a, b)
    kinds = [
        (np.asarray, np.ndarray),
        (cupy.asarray, cupy.ndarray),
        (lab.to_device, lab.DeviceArray),
    ]
    for convert, kind in kinds:
        result = product(convert(a), convert(b))
        assert type(result) is kind
        assert_equal(result if kind is np.ndarray else result.get(), expected)
    for A, B in [(a, b), (lab.to_device(a), b), (cupy.asarray(a), lab.to_device(b))]:
        out = np.full_like(expected, 77)
        assert product(A, B, out) is out
        assert_equal(out, expected)


@pytest.mark.parametrize(("shape", "dtype"), cases([LARGE, SMALL, SPLIT, (64, 512), (4, 40_000)]))
def test_views_that_start_anywhere(cupy, shape, dtype):
    a, b, _ = operands(shape, dtype, whole=True)
    expected = exact(a, b)
    hosts = a, b, np.full_like(expected, 77)
    for starts in [(1, 8, 8), (8, 1, 8), (8, 8, 1), (8, 8, 8)]:  # in elements
        fenced = [
            cupy.asarray(np.pad(host.ravel(), start, constant_values=99))
            for host, start in zip(hosts, starts, strict=True)
        ]
        views = [
            flat[start:-start].reshape(host.shape)
            for flat, host, start in zip(fenced, hosts, starts, strict=True)
        ]
        product(*views)
        assert_equal(fenced[2].get(), np.pad(expected.ravel(), starts[2], constant_values=99))


@functools.cache
def stock(seed):
    return np.random.default_rng(seed).choice(np.array([-3, -2, -1, 1, 2, 3], np.int8), PERIOD)


def periodic(cupy, seed, shape, dtype):
    """An array that repeats the stock, so that the host knows any element without a copy."""
    flat, numbers = cupy.empty(math.prod(shape), dtype), cupy.asarray(stock(seed).astype(dtype))
    for start in range(0, flat.size, PERIOD):
        count = min(PERIOD, flat.size - start)
        flat[start : start + count] = numbers[:count]
    return flat.reshape(shape)


def sample(length, *edges):
    """Some indices from all over, with both ends and those on either side of each edge."""
    near = [edge + step for edge in (0, length - 1, *edges) for step in (-1, 0, 1)]
    return np.unique(np.clip([*near, *np.linspace(0, length - 1, 7).astype(int)], 0, length - 1))


def assert_right_in_samples(cupy, shape, dtype):
    shapes = problem_of(shape).array_shapes(shape)
    cupy.get_default_memory_pool().free_all_blocks()
    needed = sum(map(math.prod, shapes)) * np.dtype(dtype).itemsize + 2**30
    if cupy.cuda.runtime.memGetInfo()[0] < needed:
        pytest.skip(f"needs {needed / 2**30:.0f} GB of free GPU memory")
    out = cupy.asarray(lab.empty(shapes[2], dtype))  # poisoned
    product(periodic(cupy, 0, shapes[0], dtype), periodic(cupy, 1, shapes[1], dtype), out)

    M, N, K = shape if len(shape) == 3 else (shape[0], 1, shape[1])
    rows, cols = sample(M, 2**31 // K, 2**31 // N, GRID_ROWS), sample(N, GRID_ROWS)
    k = np.arange(K, dtype=np.int64)
    a = stock(0)[(rows[:, None] * K + k) % PERIOD].astype(dtype)
    b = stock(1)[(k[:, None] * N + cols) % PERIOD].astype(dtype)
    got = np.array([out.reshape(M, N)[row].get()[cols] for row in rows.tolist()])
    del out  # or a failure's traceback would keep it from the tests that follow
    assert_equal(got, exact(a, b))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases(
        [(SIDE, 72, SIDE), (72, SIDE, SIDE), (SIDE, SIDE, 72)]
        + [(SIDE + 1, 71, SIDE + 1), (71, SIDE + 1, SIDE + 1), (SIDE + 1, SIDE + 1, 71)]
        + [(SIDE, SIDE), (8_400_000, 257), (2100, 1_030_001)]
    ),
)
def test_a_matrix_of_more_than_2_to_the_31_elements(cupy, shape, dtype):
    assert_right_in_samples(cupy, shape, dtype)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases([(GRID_ROWS + 130, 8, 8), (GRID_ROWS + 130, 2, 3), (2, GRID_ROWS + 130, 3)]),
)
def test_more_rows_or_columns_than_one_grid_covers(cupy, shape, dtype):
    assert_right_in_samples(cupy, shape, dtype)


@pytest.mark.parametrize(
    ("shape", "dtype"), cases([LARGE, (1535, 1407, 61), SPLIT, (2200, 2200, 2200), (70, 50_001)])
)
def test_no_memory_is_taken_but_the_output_and_the_workspace(cupy, shape, dtype):
    A, B, out = (lab.zeros(each, dtype) for each in problem_of(shape).array_shapes(shape))
    itemsize = np.dtype(dtype).itemsize

    def taken(*arrays):
        pool = cupy.cuda.MemoryPool()  # it keeps what is freed, so its size is at least the peak
        with cupy.cuda.using_allocator(pool.malloc):
            product(*arrays)
        cupy.cuda.Device().synchronize()
        return pool.total_bytes()

    workspace, output = taken(A, B, out), lab.cdiv(out.size * itemsize, 512) * 512
    sums = 2 * devices.gpu().spec.multiprocessors * 128 * 128 * max(itemsize, 4)
    is_ragged = len(shape) == 3 and any(side % 64 for side in shape[1:])
    copies = sum(len(x) * (x.shape[-1] + 64) * itemsize for x in (A, B)) if is_ragged else 0
    if dtype == "float32" and len(shape) == 3 and shape[2] >= 512 < shape[0]:  # it may be in pieces
        copies += 1.02 * sum(len(x) * (x.shape[-1] + 64) * itemsize for x in (A, B))
    assert workspace <= sums + copies
    assert output <= taken(A, B) <= output + workspace
    if shape == LARGE:
        assert workspace == 0
    elif (shape, dtype) == (SPLIT, "float32"):
        assert workspace > 0
