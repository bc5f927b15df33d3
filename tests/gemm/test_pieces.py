"""Float32 on tensor cores: which products take it, and that it is never the less exact."""

from dataclasses import replace

import numpy as np
import pytest

import float32_data
import matmul_lab as lab
from matmul_lab.errors import LaunchError
from matmul_lab.gemm import choice, pieces, plans, speeds
from matmul_lab.gemm.forms import Layout, Product
from matmul_lab.launch.arrays import as_buffer

from .test_choice import H100, RTX_3090, T4, on

pytestmark = pytest.mark.usefixtures("simulator")
FLOAT32 = np.dtype(np.float32)
SHAPE = 37, 19, 523


def slow_but(kinds, *quick):
    return [kind if kind in quick else pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


def multiplied(a, b, gpu=H100, transposed=(False, False), kernel="split_k"):
    """The product as the pieces' plan gives it, and as its plain kernels alone do."""
    product = Product(len(a), b.shape[1], len(b), FLOAT32, *map(Layout, transposed))
    ways = (way for way in choice.ways(product, speeds.target()) if way.variant.name == kernel)
    plain = plans.prepare(min(ways, key=lambda way: way.nanoseconds), product, speeds.target())
    stored = (x.T.copy() if swap else x for x, swap in zip((a, b), transposed, strict=True))
    inputs, results = [as_buffer(lab.to_device(x)) for x in stored], []
    for run in (pieces.prepare(product, on(gpu), plain), plain):
        run(*inputs, as_buffer(out := lab.empty(product[:2])))
        results.append(out.get())
    return results


def one_term_at_a_time(a, b):
    """As cuBLAS adds up a large product."""
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for k in range(len(b)):
        total = np.float32(total + np.outer(np.float64(a[:, k]), b[k]))
    return total


@pytest.mark.parametrize("kind", slow_but(float32_data.SPLIT, "scaled lines"))
def test_data_that_is_split_is_no_less_exact(kind):
    a, b = float32_data.make(kind, *SHAPE)
    got, plain = multiplied(a, b)
    assert float32_data.error(got, a, b) <= float32_data.error(one_term_at_a_time(a, b), a, b)
    assert np.array_equal(got, plain) == (kind == "small whole numbers")


@pytest.mark.parametrize("kind", slow_but(float32_data.PLAIN, "opposed scales"))
def test_other_data_gets_the_plain_kernels_bits(kind):
    got, plain = multiplied(*float32_data.make(kind, *SHAPE))
    assert got.tobytes() == plain.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("gpu", [H100, T4], ids=["wgmma", "mma.sync"])
@pytest.mark.parametrize("transposed", [(False, False), (True, True)], ids=["plain", "transposed"])
def test_each_kernel_and_layout_on_several_tiles(gpu, transposed):
    a, b = float32_data.make("scaled lines", 131, 261, 523)
    got, plain = multiplied(a, b, gpu, transposed)
    assert float32_data.error(got, a, b) < float32_data.error(one_term_at_a_time(a, b), a, b)
    assert not np.array_equal(got, plain)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["pipelined", "stream_k"])
def test_every_plain_kernel_can_stand_aside(kernel):
    for kind in ("normal", "a NaN"):
        got, plain = multiplied(*float32_data.make(kind, *SHAPE), H100, (True, False), kernel)
        assert (got.tobytes() == plain.tobytes()) == (kind == "a NaN")


@pytest.mark.slow
def test_with_no_room_for_the_pieces_the_plain_kernels_do_it(monkeypatch):
    def refuse(*_, **__):
        raise LaunchError("The GPU has too little free memory for this.")

    monkeypatch.setattr(pieces, "workspace", refuse)
    assert np.array_equal(*multiplied(*float32_data.make("normal", *SHAPE)))


@pytest.mark.parametrize(
    ("gpu", "shape", "gains"),
    [
        (H100, (2048, 2048, 2048), True),
        (H100, (8191, 1001, 3000), True),
        (H100, (1024, 1024, 1024), False),
        (H100, (8192, 8192, 256), False),
        (H100, (64, 8192, 65536), False),
        (H100, (40_000, 40_000, 40_000), False),
        (T4, (4096, 4096, 4096), True),
        (RTX_3090, (4096, 4096, 4096), False),
        (replace(RTX_3090, tensor=512), (4096, 4096, 4096), False),  # as an L4 is
    ],
)
def test_the_pieces_are_tried_only_where_they_gain(gpu, shape, gains):
    product = Product(*shape, FLOAT32)
    assert pieces.would_gain(product, on(gpu), choice.best(product, on(gpu)).nanoseconds) == gains
