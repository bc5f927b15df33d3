"""Several outputs, scalars, updates in place, harmless races, and failures on rounding alone."""

import re

import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab import grading
from matmul_lab.checking.operations import RANDOM
from matmul_lab.checking.trials import Trial

F = np.float32
KERNELS = lab.compile("""
#define SLIP 0
__global__ void step(float a, const float* x, float* y, int* sign, float* twice, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    y[i] += a * x[SLIP == 1 ? 0 : i];
    if (SLIP != 2) sign[i] = x[i] > 0;
    twice[i] = 2 * x[SLIP == 3 ? n - 1 - i : i];
}
__global__ void spread(const int* next, int* level, int* count, int depth, int n) {
    int i = threadIdx.x;
    if (depth == 0 && i == 0) *count = n;
    if (level[i] == depth && level[next[i]] < 0) level[next[i]] = depth + 1;
    if (SLIP && depth == 1) *count = i;
}
""")
STEP = lab.Operation(
    "step",
    lambda a, x, y: (y + a * x, (x > 0).astype("i4"), 2 * x),
    lambda rng, n: (rng.random() + 1, *rng.standard_normal((2, n), F)),
    [1, 70],
    updates="y",
)


def stepping(SLIP=0, most_blocks=1 << 30):
    kernel = KERNELS["step"].with_defines(SLIP=SLIP)

    def launch(a, x, y, sign, twice):
        kernel[min(lab.cdiv(x.size, 64), most_blocks), 64](a, x, y, sign, twice, x.size)

    return launch


@pytest.mark.parametrize(
    "slip, words",
    [
        (1, ["69 of the 70 elements of y are wrong", "y[1] is written by", "x[0]"]),
        (2, ["of sign was left unwritten"]),
        (3, ["elements of twice are wrong", "twice[0] is written by", "x[69]"]),
    ],
)
def test_each_output_is_judged_and_explained(slip, words):
    assert lab.check(stepping(), STEP)
    details = lab.check(stepping(slip), STEP).details
    assert all(each in details for each in words) and "rounding" not in details


def test_an_input_that_is_not_updated_must_be_kept():
    def on_cpu(a, x, y, sign, twice):
        assert type(a) is float
        y += a * x
        sign[:], twice[:] = x > 0, 2 * x

    def careless(a, x, *rest):
        on_cpu(a, x, *rest)
        x += 1

    assert lab.check(lab.on_cpu(on_cpu), STEP)
    assert "changed its input x" in lab.check(lab.on_cpu(careless), STEP).details
    assert "just as it was" in lab.check(lab.on_cpu(lambda *_: None), STEP).details


def test_they_are_timed_and_vetted_at_full_size():
    right, short = lab.benchmark({"a": stepping(), "b": stepping(0, 32)}, [1 << 17], STEP).rows
    assert right.seconds > 0 and right.work == 5 * 4 << 17 and short.seconds is None


def test_each_timed_run_in_place_starts_from_the_same_data():
    op = lab.Operation("sort", lambda x: np.sort(x), lambda rng, n: rng.random(n), [9], updates="x")
    seen = set()

    def sort(x):
        seen.add((x.size, x[0], x[-1]))
        x.sort()

    assert lab.benchmark(lab.on_cpu(sort), [50], op).rows[0].seconds and len(seen) == 1


def test_scalars_have_their_values_at_a_size_too_large_to_make():
    def inputs(rng, M, N, K):
        return rng.random((M, K), F), rng.random((K, N), F), F(rng.random()), np.int32(K)

    op = lab.Operation("gemm", lambda A, B, alpha, k: alpha * A @ B, inputs, [8])
    *_, alpha, k, out = op.layouts((9000, 8000, 7000))
    assert (type(alpha.scalar), k.scalar, out.shape) == (F, 7000, (9000, 8000))


def searching(**options):
    def inputs(rng, n):
        return np.roll(np.arange(n, dtype="i4"), -1), np.array([0] + [-1] * (n - 1), "i4")

    def reference(next, level):
        return np.arange(level.size, dtype="i4"), np.int32(level.size)

    return lab.Operation("search", reference, inputs, [4], updates="level", **options)


def search(next, level, count, SLIP=0):
    for depth in range(level.size):
        kernel = KERNELS["spread"].with_defines(SLIP=SLIP)
        kernel[1, level.size](next, level, count, depth, level.size)


def test_a_race_is_allowed_only_where_it_is_named():
    assert lab.check(search, searching(allow_races="level"))
    assert "race" in lab.check(search, searching()).details
    details = lab.check(lambda *a: search(*a, SLIP=1), searching(allow_races="level")).details
    assert "race" in details and "count[0]" in details


def test_they_are_graded():
    grading.require(stepping(), KERNELS["step"], STEP)
    grading.require(search, KERNELS["spread"], searching(allow_races="level"))
    with pytest.raises(grading.NotPassed, match="race"):
        grading.require(search, KERNELS["spread"], searching())


def test_the_preflight_allows_that_race_and_only_for_that_operation(monkeypatch):
    launched = stand_in.install(monkeypatch, "T4", 75)

    def launch(op):
        trial = Trial(op, (4,), np.dtype("i4"), RANDOM)
        KERNELS["spread"][1, 4](*trial.device_arguments(trial.inputs())[0], 0, 4)

    launch(searching(allow_races="level"))
    with pytest.raises(lab.KernelFault, match="race"):
        launch(searching())
    assert len(launched) == 1


@pytest.mark.gpu
def test_they_are_measured_on_a_gpu():
    contenders = {"plain": stepping(), "copied": lab.with_copies(stepping())}
    plain, copied = lab.benchmark(contenders, [1 << 22], STEP).rows
    assert plain.low and plain.seconds < copied.seconds
    assert lab.benchmark(search, [4], searching(allow_races="level")).rows[0].low


def attention(Q, K, V, weights="f8", sums="f8", scale=8, diagonal=0):
    q, k, v = (each.astype("f8") for each in (Q, K, V))
    scores = np.where(np.tri(len(q), k=diagonal, dtype=bool), q @ k.T / scale, -np.inf)
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    terms = powers.astype(weights).astype("f8")[:, :, None] * v
    total = terms.astype(sums).cumsum(axis=1)[:, -1]
    return (total / powers.sum(axis=1, keepdims=True)).astype(Q.dtype)


def attending(dtype, shapes=(16, 96), limits=None, **how):
    def launch(Q, K, V, out):
        out[:] = attention(Q, K, V, **how)

    inputs = lambda rng, n: list(rng.standard_normal((3, n, 32)).astype(dtype))  # noqa: E731
    op = lab.Operation("attention", attention, inputs, shapes, **limits or {})
    return lab.check(lab.on_cpu(launch), op)


def test_attention_may_round_its_weights_to_float16_but_not_be_wrong():
    assert attending("f2", weights="f2")
    for mistake in ({"scale": 8.3}, {"diagonal": 1}):
        verdict = attending("f2", weights="f2", **mistake)
        assert not verdict and "rounding" not in verdict.details


@pytest.mark.parametrize(
    "dtype, how, words",
    [
        ("f4", {"weights": "f2"}, "if some values pass through float16"),
        ("f8", {"sums": "f4"}, "if some values pass through float32"),
        ("f4", {"sums": "f4", "limits": {"atol": 0}}, "too tight"),
    ],
)
def test_a_failure_on_rounding_gives_a_tolerance_that_passes_every_shape(dtype, how, words):
    details = attending(dtype, **how).details
    rtol, atol = map(float, re.search(r"rtol=(\S+), atol=(\S+)\.", details).groups())
    assert words in details and rtol < 0.01
    assert attending(dtype, **how | {"limits": {"rtol": rtol, "atol": atol}})


def test_a_long_sum_that_is_kept_in_float16_still_fails():
    inputs = lambda rng, M, N: rng.standard_normal((M, N)).astype("f2")  # noqa: E731
    op = lab.Operation("sums", lambda X: X.astype("f8").sum(1).astype("f2"), inputs, [(50, 2000)])
    details = lab.check(lab.on_cpu(lambda X, y: np.copyto(y, X.cumsum(1)[:, -1])), op).details
    assert "if its sums are kept in float16" in details


def test_a_tolerance_for_floats_does_not_excuse_the_integers_beside_them():
    op = lab.Operation(
        "f", lambda x: (x, x.astype("i4")), lambda rng, n: rng.random(n), [5], atol=2
    )
    assert not lab.check(lab.on_cpu(lambda x, y, i: (y.fill(0), i.fill(1))), op)
