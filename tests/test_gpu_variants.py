"""Every kernel that `lab.matmul` may choose, in every way that it may be launched, on a GPU."""

import threading

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab import bfloat16
from matmul_lab.gemm import choice, plans, speeds
from matmul_lab.gemm.forms import Layout, Product
from matmul_lab.gemm.variants import variants
from matmul_lab.launch.arrays import as_buffer
from support import exact

pytestmark = pytest.mark.gpu

TYPES = ["float16", "bfloat16", "float32", "float64", "int32"]
FLIPPED, STACKED = Layout(is_transposed=True), Layout(is_stacked=True)


def whole(shape, dtype, seed=0):
    numbers = np.random.default_rng([seed, *shape]).integers(-3, 4, shape)
    return numbers.astype(bfloat16.dtype() if dtype == "bfloat16" else dtype)


@pytest.mark.parametrize("variant", variants(), ids=lambda v: f"{v.types[0]} {v}")
def test_each_way_of_a_variant(variant):
    first, last = (whole((), name).dtype for name in (variant.types[0], variant.types[-1]))
    products = [
        Product(264, 392, 1096, first),
        Product(263, 391, 1095, last, FLIPPED, FLIPPED),
        Product(136, 72, 200, first, FLIPPED._replace(is_stacked=True), STACKED, stack=3),
        Product(144, 72, 192, last, STACKED, STACKED, stack=3),
    ]
    target, tried = speeds.target(), 0
    for product in products:
        ways = [way for way in choice.ways(product, target) if way.variant is variant]
        M, N, K, dtype, of_a, of_b, _, stack = product
        stack = (stack,) if stack > 1 else ()
        a, b = whole((*stack, M, K), dtype), whole((*stack, K, N), dtype)
        A, B = (
            as_buffer(lab.to_device(x.mT if layout.is_transposed else x))
            for x, layout in ((a, of_a), (b, of_b))
        )
        extremes = [pick(ways, key=lambda w: (w.parts, w.copies)) for pick in (min, max) if ways]
        for way in set(extremes):
            out, tried = lab.empty((*stack, M, N), dtype), tried + 1
            plans.prepare(way, product, target)(A, B, as_buffer(out))
            assert np.array_equal(out.get(), exact(a, b)), (product, way)
    if not tried:
        pytest.skip("not for this GPU")


@pytest.mark.parametrize("dtype", TYPES)
def test_views_and_stacks_of_pytorch(dtype):
    torch = pytest.importorskip("torch")

    def tensor(*shape):
        return torch.tensor(whole(shape, "int32"), device="cuda").to(getattr(torch, dtype))

    for a, b in [
        (tensor(1200, 2048).T, tensor(1200, 2048)),
        (tensor(2, 1, 40, 64), tensor(3, 72, 64).mT),
        (tensor(80, 128)[::2, ::2], tensor(64, 72)),
    ]:
        result = lab.matmul(a, b)
        assert result.dtype == a.dtype and torch.equal(
            result, (a.double() @ b.double()).to(a.dtype)
        )


def test_more_matrices_than_one_grid_covers():
    a, b = whole((70_000, 2, 4), "float32"), whole((70_000, 4, 4), "float32")
    assert np.array_equal(lab.matmul(a, b), a @ b)


@pytest.mark.parametrize("shape", [(256, 256), (64, 8192)], ids=["whole", "in parts"])
def test_a_product_that_starts_early_waits_for_the_one_that_it_reads(shape):
    """Each product permutes the last one's result, into the array that the last one read."""
    rows, n = shape
    order = np.random.default_rng(0).permutation(n)
    shuffle = np.zeros((n, n), np.float16)
    shuffle[order, np.arange(n)] = 1
    expected = whole((rows, n), "float16")
    P, X, Y = lab.to_device(shuffle), lab.to_device(expected), lab.empty((rows, n), np.float16)
    lab.matmul(X, P, Y)
    lab.matmul(lab.zeros((8192, 8192)), lab.zeros((8192, 8192)))  # the rest queue up behind it
    for _ in range(200):
        lab.matmul(X, P, Y)
        X, Y, expected = Y, X, expected[:, order]
    assert np.array_equal(X.get(), expected)


def test_an_early_launch_keeps_to_its_stream_in_any_thread():
    import cupy

    a, b = whole((256, 256), "float16"), whole((256, 256), "float16", 1)
    A, B, C = cupy.zeros_like(source := cupy.asarray(a)), cupy.asarray(b), cupy.asarray(b * 0)
    lab.matmul(A, B, C)
    thread = threading.Thread(target=lab.matmul, args=(source, B, C))
    thread.start(), thread.join()
    assert np.array_equal(C.get(), exact(a, b))
    with cupy.cuda.Stream(non_blocking=True):
        lab.matmul(lab.zeros((8192, 8192)), lab.zeros((8192, 8192)))
        A[...] = -source
        assert np.array_equal(lab.matmul(A, B, C).get(), -exact(a, b))


def test_the_drivers_figures_are_near_a_calibration():
    from matmul_lab.launch import devices

    guessed, known = speeds.nominal(devices.gpu()), speeds.target().speeds
    for name in ("clock_ghz", "float32", "float64", "tensor", "dram_bytes_per_ns"):
        assert getattr(guessed, name) == pytest.approx(getattr(known, name), rel=0.3), name
