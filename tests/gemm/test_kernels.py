"""Each of the course's kernels in the simulator, on shapes that reach all of its paths."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.dry_runs import dry_run
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.gemm import pipelines
from matmul_lab.gemm.catalog import NAMES
from support import HOPPER, TENSOR, exact, misaligned, operands

pytestmark = pytest.mark.usefixtures("simulator")

# Several tiles each way and a ragged K, with rows that start on 16 bytes and rows that do not.
TILES = [(1, 1, 1), (132, 136, 20), (131, 133, 19)]
SHAPES = {
    "matmul/tiled_whole": [(16, 16, 16), (32, 48, 64)],
    "matmul/coarsened": [(1, 1, 1), (64, 64, 64), (35, 67, 70)],
    "matmul/register_tiles": TILES,
    "matmul/wide_loads": TILES,
    "matmul/transposed_a": TILES,
    "matmul/warp_tiles": TILES,
    "matmul/double_buffered": TILES,
    "matmul/pipelined": [*TILES, (1160, 132, 8)],  # a band of eight rows of tiles, and one of two
    "matmul/split_k": [(1, 1, 1), (36, 40, 600), (35, 37, 71)],
    "tensor/mma_swizzled": [(136, 144, 72), (131, 13, 35)],
    "tensor/mma_stages": [(8, 144, 200), (131, 13, 35)],
    "matvec/row_pieces": [(1, 1), (37, 45), (3, 4200)],
    "tensor/wmma_direct": [(1, 1, 1), (40, 48, 32), (35, 37, 45)],
    "tensor/wmma_tiled": [(1, 1, 1), (136, 144, 72), (131, 133, 67)],
}


def launches(launch, *shape):
    """The name and the grid of each kernel that a launcher would launch."""
    task = PROBLEMS["matmul" if len(shape) == 3 else "matvec"]
    return [
        (each.program.name, each.grid[:2]) for each in dry_run(launch, task, shape, np.dtype("f4"))
    ]


@pytest.mark.parametrize("name", [n for n in NAMES if n not in (*HOPPER, "matmul/stream_k")])
def test_course_kernels_pass(name):
    op, dtype = ("matmul", "f2") if name in TENSOR else (name.split("/")[0], "f4")
    verdict = lab.check(lab.launcher(name), op, dtype, shapes=SHAPES.get(name))
    assert verdict, verdict


@pytest.mark.slow  # lesson 21 checks four of them too
@pytest.mark.parametrize("name", HOPPER)
def test_hopper_kernels_pass(name):
    verdict = lab.check(lab.launcher(name), dtype="f2", shapes=[8, (136, 264, 328)])
    assert verdict and not verdict.caveats, verdict


@pytest.mark.parametrize("which", range(3), ids=list("ABC"))
@pytest.mark.parametrize(
    "name", ["matmul/wide_loads", "matmul/pipelined", *TENSOR[:2], "tensor/mma_stages"]
)
def test_a_matrix_may_start_anywhere(name, which):
    a, b, out = operands((16, 16, 16), "f2" if name in TENSOR else "f4", whole=True)
    arrays = [lab.to_device(a), lab.to_device(b), out]
    arrays[which] = misaligned(arrays[which].get())
    lab.launcher(name)(*arrays)
    assert np.array_equal(arrays[2].get(), exact(a, b))


@pytest.fixture(scope="module")
def stream_k():
    """For a GPU with room for four blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipelines, "multiprocessors", lambda: 2)
        return pipelines.stream_k(lab.load("matmul/stream_k")["stream_k"], least_share=2)


@pytest.mark.parametrize(
    ("shape", "blocks"),
    [
        pytest.param((132, 132, 12), {"pipelined": 4}, id="a whole wave"),
        pytest.param((260, 132, 36), {"pipelined": 4, "stream_k": 4}, id="a wave and two tiles"),
        pytest.param((260, 8, 36), {"stream_k": 4}, id="shares that span two tiles"),
        pytest.param((259, 7, 35), {"stream_k": 4}, id="the same, unaligned"),
        pytest.param((20, 24, 100), {"stream_k": 4}, id="a tile in four shares"),
        pytest.param((260, 8, 4), {"stream_k": 2}, id="a share of two whole tiles"),
        pytest.param((1, 1, 1), {"stream_k": 1}, id="one element"),
    ],
)
def test_stream_k(stream_k, shape, blocks):
    grids = {name: grid[0] for name, grid in launches(stream_k, *shape) if name != "add_shares"}
    assert grids == blocks
    verdict = lab.check(stream_k, shapes=[shape])
    assert verdict, verdict


def test_stream_k_does_not_share_out_more_phases_than_an_int_can_count(stream_k):
    assert launches(stream_k, 384, 128, 2**31 - 2**16)[0] == ("stream_k", (4, 1))
    many = pipelines.stream_k(lab.load("matmul/stream_k")["stream_k"])
    assert launches(many, 2048, 128, 2**30) == [("pipelined", (16, 1))]


def test_row_pieces():
    launch = pipelines.row_pieces(lab.load("matvec/row_pieces")["row_pieces"], piece=100)
    assert launches(launch, 70, 250) == [("row_pieces", (70, 3)), ("add_pieces", (2, 1))]
    assert launches(launch, 4096, 250) == [("row_pieces", (4096, 1))]
    assert launches(launch, 1, 10**9)[0][1] <= (1, 1024)
    verdict = lab.check(launch, "matvec", shapes=[(2, 100), (2, 101), (3, 400), (70, 250)])
    assert verdict, verdict
