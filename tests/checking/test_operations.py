"""`lab.Operation` works wherever `op=` does, and its tolerance tells rounding from a mistake."""

import ml_dtypes
import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab import grading

F = np.float32
KERNELS = lab.compile("""
#define SKIP 0
__global__ void softmax(const float* X, float* out, int M, int N) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= M) return;
    float most = X[row * N], sum = 0;
    for (int i = 1; i < N; i++) most = fmaxf(most, X[row * N + i]);
    for (int i = SKIP; i < N; i++) sum += __expf(X[row * N + i] - most);
    for (int i = 0; i < N; i++) out[row * N + i] = __expf(X[row * N + i] - most) / sum;
}
__global__ void tally(const unsigned char* keys, const int* w, const float* f, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && f[i] > 0) atomicAdd(&out[keys[i]], w[i]);
}
""")


def normal(rng, *shape):
    return rng.standard_normal(shape, F)


def softmax(X):
    powers = np.exp(X - X.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def rows(SKIP=0, threads=32):
    kernel = KERNELS["softmax"].with_defines(SKIP=SKIP)
    return lambda X, out: kernel[lab.cdiv(len(X), threads), threads](X, out, *X.shape)


def tally(keys, weights, flags, out):
    KERNELS["tally"][lab.cdiv(keys.size, 64), 64](keys, weights, flags, out, keys.size)


def tallying(**options):
    return lab.Operation(
        "tally",
        reference=lambda keys, w, flags: np.bincount(keys, w * (flags > 0), 256).astype("i4"),
        inputs=lambda rng, n: (
            rng.integers(256, size=n, dtype="u1"),
            rng.integers(9, size=n, dtype="i4"),
            normal(rng, n),
        ),
        shapes=[1, 300],
        **options,
    )


SOFTMAX = lab.Operation("softmax", softmax, lambda rng, M, N: normal(rng, M, N), [2, (5, 40)])


def passes(function, op, **options):
    def fill(*arrays):
        arrays[-1][...] = function(*arrays[:-1])

    return bool(lab.check(lab.on_cpu(fill), op, **options))


@pytest.mark.parametrize("scale, offset", [(1, 0), (0.01, 0), (3, 0), (1, 100), (1, -1000)])
def test_a_fast_softmax_passes_and_one_that_drops_a_term_in_200_fails(scale, offset):
    def inputs(rng, M, N):
        return [scale * normal(rng, M, N) + offset]

    op = lab.Operation("softmax", reference=softmax, inputs=inputs, shapes=[(8, 200)])
    assert lab.check(rows(), op=op)
    assert "M = 8, N = 200" in lab.check(rows(SKIP=1), op=op).heading


@pytest.mark.parametrize(
    "inputs",
    [normal, lambda rng, *shape: rng.random(shape, F), lambda *a: normal(*a) * 1e-20],
    ids=["cancelling", "positive", "tiny"],
)
@pytest.mark.parametrize("shape", [(1, 100_000), (2000, 50), (30, 3000)])
def test_sums_pass_in_any_order_but_not_in_float16(inputs, shape):
    op = lab.Operation("row sums", lambda X: X.sum(axis=1), inputs, [shape])
    for seed in range(3):
        assert passes(lambda X: X.cumsum(axis=1)[:, -1], op, seed=seed)
        assert passes(lambda X: X[:, ::-1].cumsum(axis=1)[:, -1], op, seed=seed)
    assert not passes(lambda X: X.astype("f2").cumsum(axis=1)[:, -1], op)
    assert shape[0] == 1 or not passes(lambda X: X[:, 1:].sum(axis=1), op)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / 2 * (1 + np.tanh(F(0.8) * (x + x**3 / 22))),
        lambda x: np.log(1 + np.exp(4 * x)),
        lambda x: (x - x.cumsum()[-1] / x.size) / x.std(),
        lambda x: np.log(x),
    ],
)
def test_results_that_cancel_pass_in_float32(function):
    def reference(x):
        return function(x.astype("f8")).astype(F)

    op = lab.Operation("f", reference, normal, [5000])
    assert passes(lambda x: function(x) * F(1 + 2e-7), op)
    assert not passes(lambda x: function(x) + F(0.1), op)


def test_a_kernel_may_lose_as_much_as_the_reference_does():
    op = lab.Operation("slope", lambda x: np.diff(np.sin(x / 100 + 1)), normal, [5000])
    assert passes(lambda x: np.diff(np.cos(x / 100 + F(1 - np.pi / 2))), op)
    assert not passes(lambda x: np.diff(x / 100) * np.cos(1), op)


@pytest.mark.parametrize("dtype, off", [("f2", 0.01), (ml_dtypes.bfloat16, 0.05), ("f8", 1e-9)])
def test_the_tolerance_follows_the_type(dtype, off):
    op = lab.Operation("exp", np.exp, lambda rng, n: normal(rng, n).astype(dtype), [99])
    assert passes(lambda x: np.exp(x.astype("f8") / 2) ** 2, op)
    assert not passes(lambda x: np.exp(x.astype("f8")) * (1 + off), op)


def test_integers_are_exact_unless_a_tolerance_is_given():
    def halving(**options):
        inputs = lambda rng, n: rng.integers(256, size=n, dtype="u1")  # noqa: E731
        return lab.Operation("halve", lambda x: x // 2, inputs, [50], **options)

    assert passes(lambda x: x >> 1, halving()) and not passes(lambda x: x // 2 + 1, halving())
    assert passes(lambda x: x // 2 + 1, halving(atol=1))
    assert not passes(lambda x: x // 2 + 2, halving(atol=1))


def test_poison_does_not_pass_for_a_nan():
    op = lab.Operation("nan", lambda x: x * F("nan"), normal, [4])
    assert "unwritten" in lab.check(lambda x, out: None, op).details


def test_mixed_inputs_and_a_zeroed_output_are_checked_graded_and_timed():
    op = tallying(zeroed=True)
    assert lab.check(tally, op) and not lab.check(tally, tallying())
    grading.require(tally, KERNELS["tally"], op, budget={"atomic_requests": 10})
    with pytest.raises(grading.NotPassed, match="over budget at n = 300"):
        grading.require(tally, KERNELS["tally"], op, budget={"atomic_requests": 9})
    timings = lab.benchmark({"plain": tally, "copied": lab.with_copies(tally)}, [1 << 18], op)
    plain, copied = timings.rows
    assert (timings.unit, plain.work) == ("GB/s", 9 * 2**18 + 1024)
    assert 0 < plain.seconds < copied.seconds
    assert "cuBLAS" not in repr(timings) and timings.plot()


def test_a_sweep_ranks_the_right_variants():
    sweep = lab.sweep(rows, (2048, 8), SOFTMAX, SKIP=[0, 1], threads=[32])
    assert sweep.best == {"SKIP": 0, "threads": 32} and len(sweep.timings.wrong) == 1
    assert repr(sweep) and sweep.plot()


@pytest.mark.parametrize(
    "reference, expected",
    [
        (lambda X: X.T, (700, 900)),
        (lambda X: X[::2, 1:], (450, 699)),
        (lambda X: X.ravel(), (630_000,)),
        (lambda X: X.diagonal(), (700,)),
        (lambda X: X.ravel()[::4096], (154,)),
        (lambda X: X.sum(), (1,)),
    ],
)
def test_the_output_has_its_true_shape_at_a_large_size(reference, expected):
    op = lab.Operation("f", reference, normal, [(2, 2), (9, 7)])
    assert op.array_shapes((900, 700)) == [(900, 700), expected]


def test_a_reference_that_widens_is_said_to_set_the_outputs_type():
    op = lab.Operation("softmax", lambda X: softmax(X.astype("f8")), normal, [(2, 3)])
    assert "reference of softmax returns float64" in lab.check(rows(), op).details


def test_a_huge_size_takes_no_memory_or_is_refused():
    def inputs(rng, M, N, K):
        return normal(rng, M, K), normal(rng, K, N)

    product = lab.Operation("product", np.matmul, inputs, [64])
    assert product.array_shapes((9000, 8000, 7000))[1:] == [(7000, 8000), (9000, 8000)]
    assert SOFTMAX.array_shapes((2**17, 2**17)) == [(2**17, 2**17)] * 2
    with pytest.raises(lab.InputError, match="too large"):
        lab.benchmark(tally, [2**40], tallying(zeroed=True))


@pytest.mark.parametrize(
    "mistake, message",
    [
        ({"reference": np.zeros(3)}, r"function reference\("),
        ({"reference": lambda X, Y: X}, r"reference\(float32 \(2, 3\)\) raised TypeError"),
        ({"reference": lambda X: None}, "returned NoneType"),
        ({"reference": lambda X: (X, None)}, "returned NoneType"),
        ({"reference": lambda X: X * 1j}, "returned complex64"),
        ({"inputs": lambda M, N: np.ones((M, N))}, r"inputs\(rng, 2, 3\) raised TypeError"),
        ({"inputs": lambda rng, M, N: (normal(rng, M, N), "2")}, "returned str "),
        ({"updates": "Y"}, r"updates takes names from \['x'\], not 'Y'"),
        ({"updates": "x", "reference": lambda x: x.T}, r"x is float32 \(2, 3\), and it returned"),
        ({"allow_races": ["x"]}, r"allow_races takes names from \['out'\]"),
        ({"shapes": []}, "at least one shape"),
        ({"shapes": [(2, 3), (2, 3, 4)]}, "A size for f"),
        ({"shapes": [(2, 0)]}, "positive whole number"),
        ({"rtol": -1}, "not negative"),
    ],
)
def test_a_mistake_in_the_definition_is_named(mistake, message):
    with pytest.raises(lab.InputError, match=message):
        lab.Operation("f", **{"reference": abs, "inputs": normal, "shapes": [(2, 3)]} | mistake)
