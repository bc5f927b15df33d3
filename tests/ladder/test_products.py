"""`lab.matmul` and `lab.matvec`: the kernel that they choose, their results and their refusals."""

import contextlib
import math

import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.checking.dry_runs import launches_on, placeholders
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.devices.simulator.batch import Watcher
from matmul_lab.devices.simulator.device import SIMULATOR
from matmul_lab.devices.simulator.loader import load
from matmul_lab.ladder import choice, products
from matmul_lab.ladder.sources import C_TYPES
from matmul_lab.launch.arrays import as_buffer
from support import SIDE, TYPES, cases, exact, misaligned, operands, product

pytestmark = pytest.mark.usefixtures("simulator")

F = np.ones((3, 3), np.float32)
# These take seconds to simulate, and their kernels are simulated in other types or on other shapes.
LEFT_TO_THE_GPU = [((60, 128, 12), "int32"), ((8, 8, 804), "float32"), ((8, 8, 804), "float64")]


@pytest.fixture(autouse=True)
def no_remembered_choices():
    products._plan.cache_clear()
    yield
    products._plan.cache_clear()


def planned(shape, dtype):
    """The launches of a product that takes no memory, and the arrays that it was given."""
    task = PROBLEMS["matmul" if len(shape) == 3 else "matvec"]
    arrays = placeholders(task, shape, np.dtype(dtype))
    return launches_on(product, arrays), arrays


def names(launches):
    return [each.program.name for each in launches]


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases(
        [(33, 70, 45), (1, 1, 1), (1, 40, 9), (40, 1, 9), (20, 35, 1), (0, 3, 2), (3, 0, 2)]
        + [(3, 4, 0), (45, 70), (1, 70), (70, 1), (2, 4100), (3, 0), (0, 3)]
    ),
)
def test_products(shape, dtype):
    a, b, out = operands(shape, dtype, whole=True)
    result = product(a, b)
    assert isinstance(result, np.ndarray) and result.dtype == dtype
    assert np.array_equal(result, exact(a, b))
    assert np.array_equal(product(lab.to_device(a), lab.to_device(b)).get(), result)
    assert product(a, b, out=out) is out and np.array_equal(out.get(), result)


@pytest.mark.parametrize("dtype", TYPES[1:])
@pytest.mark.parametrize(
    ("shape", "units", "kernels", "tile_rows"),
    [
        pytest.param((32, 32, 12), 1, ["tiled"], None, id="tiny"),
        pytest.param((60, 128, 12), 1, ["pipelined"], 64, id="small tiles"),
        pytest.param((124, 128, 12), 1, ["pipelined"], 128, id="large tiles"),
        pytest.param((8, 8, 804), 132, ["stream_k", "add_shares"], 128, id="split sums"),
        pytest.param((9, 500), 132, ["warp_per_row"], None, id="short rows"),
        pytest.param((2, 8200), 132, ["row_pieces"], None, id="long rows"),
        pytest.param((2, 16_385), 132, ["row_pieces", "add_pieces"], None, id="rows in pieces"),
    ],
)
def test_each_choice(monkeypatch, shape, units, kernels, tile_rows, dtype):
    monkeypatch.setattr(choice, "multiprocessors", lambda: units)
    if dtype == "float64" and tile_rows:  # there are registers for only one kind of tile
        kernels, tile_rows = ["pipelined"], 64
    launches, _ = planned(shape, dtype)
    assert names(launches) == kernels
    assert launches[0].program.module.constants(["BM"]).get("BM") == tile_rows
    assert f"#define T {C_TYPES[dtype]}\n" in launches[0].program.source
    if (shape, dtype) in LEFT_TO_THE_GPU:
        return
    a, b, _ = operands(shape, dtype, whole=True)
    if dtype != "float32":  # numbers that float32 cannot hold
        a += 2**24 + 1
        b %= 2
        b[100:] = 0
    assert np.array_equal(product(a, b), a @ b)


def test_float16_is_summed_in_float32():
    verdict = lab.check(lab.matmul, dtype="f2", shapes=[(5, 7, 3), (9, 8, 70)])
    assert verdict, verdict


@pytest.mark.parametrize("convert", [np.asarray, lab.to_device])
def test_float16_with_more_rows_than_one_grid_covers(monkeypatch, convert):
    monkeypatch.setattr(choice, "_MOST_ROWS", 16)
    a, b, out = operands((35, 5, 3), "f2", whole=True)
    arrays = convert(a), convert(b), out
    assert len(launches_on(lab.matmul, arrays)) == 3
    assert np.array_equal(lab.matmul(*arrays).get(), exact(a, b))


@pytest.mark.parametrize(
    ("arch", "shape", "shifted", "chosen"),
    [
        (90, (3, 8, 16), None, "hopper/persistent"),
        *((arch, (3, 8, 16), None, "tensor/wmma_tiled") for arch in (75, 100)),
        *((90, s, None, "tensor/wmma_tiled") for s in [(3, 12, 16), (3, 8, 12), (3, 8, 0)]),
        *((90, (3, 8, 16), which, "tensor/wmma_tiled") for which in range(3)),
    ],
)
def test_float16_goes_to_hopper_only_when_tma_can_take_it(
    monkeypatch, arch, shape, shifted, chosen
):
    stand_in.install(monkeypatch, "GPU", arch)
    asked = []
    monkeypatch.setattr(choice, "launcher", lambda name: lambda *arrays: asked.append(name))
    arrays = [lab.zeros(each, "f2") for each in PROBLEMS["matmul"].array_shapes(shape)]
    for which, array in enumerate(arrays):
        as_buffer(array).allocation.address = 4096 * (which + 1) + 8 * (which == shifted)
    lab.matmul(*arrays)
    assert asked == [chosen]


@pytest.mark.parametrize("which", range(3), ids=list("ABC"))
@pytest.mark.parametrize("shape", [(1536, 1408, 8), (8, 8, 804)], ids=["tiles", "split sums"])
def test_a_misaligned_matrix_is_given_narrow_loads(shape, which):
    def widths():
        modules = (launch.program.module for launch in launches_on(lab.matmul, arrays))
        return {module.constants(["WIDTH"])["WIDTH"] for module in modules}

    arrays = [lab.zeros(each) for each in PROBLEMS["matmul"].array_shapes(shape)]
    assert widths() == {4}
    arrays[which] = misaligned(arrays[which].get())
    assert widths() == {1}


@pytest.mark.parametrize(("shape", "dtype"), cases([(8, 16, 24), (8, 16), (2, 8200)]))
def test_arrays_may_start_anywhere(shape, dtype):
    a, b, out = operands(shape, dtype, whole=True)
    assert np.array_equal(product(*map(misaligned, (a, b, out.get()))).get(), exact(a, b))


def test_the_workspace_is_at_most_two_tiles_a_multiprocessor():
    def workspace(shape):
        launches, given = planned(shape, "float32")
        arrays = {pointer.buffer for launch in launches for pointer in launch.pointers()}
        return sum(array.size for array in arrays - set(map(as_buffer, given)))

    sides, depths = (4, 128, 1000, 2200, 4100, 20_000), (8, 1000, 4100, 10**6, 2**30)
    matrices = [workspace((M, N, K)) for M in sides for N in sides for K in depths]
    vectors = [workspace((M, N)) for M in (1, 4095, 4096) for N in (10**5, 2**24, 2**30)]
    assert all(0 < max(sizes) <= 2 * 132 * 128 * 128 for sizes in (matrices, vectors))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases(
        [(SIDE, 8, SIDE), (8, SIDE, SIDE), (SIDE, SIDE, 8), (8, 8, 2**29), (8, 2**29, 8)]
        + [(2**29, 8, 8), (SIDE, SIDE), (2**29, 8), (8, 2**29)]
    ),
)
def test_a_matrix_of_more_than_2_to_the_31_elements_can_be_launched(shape, dtype):
    launches, arrays = planned(shape, dtype)  # a launch refuses a grid or an int that is too large
    assert launches and max(array.size for array in arrays) > 2**31
    assert sum(math.prod(launch.grid) for launch in launches) >= arrays[2].size / 128**2


class Glimpse(Watcher):
    """Stops a run once it has had time to reach into its arrays."""

    def __init__(self):
        self.steps = 0

    def run(self, batch, block):
        self.steps += len(block.body)
        if self.steps > 6000:
            raise TimeoutError

    def begin(self, batch):
        self.memory = batch.run.memory


def furthest_elements(launches):
    """How far the last block of each launch reaches, in arrays that have been swapped for stubs."""
    furthest = {}
    for launch in launches:
        stubs = launch.with_buffers(lambda pointer: as_buffer(lab.zeros(1, pointer.buffer.dtype)))
        with contextlib.suppress(TimeoutError):
            last = np.array([launch.blocks - 1])
            SIMULATOR.replay(stubs, load(launch.program.ptx()), watcher := Glimpse(), last)
        reaches = {region.name: region.reach for region in watcher.memory.in_space("global")}
        for name, buffer, *_ in launch.pointers():
            reach = (buffer.offset + reaches[name]) // buffer.dtype.itemsize
            furthest[buffer.allocation] = max(reach, furthest.get(buffer.allocation, 0))
    return furthest


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases([(SIDE, SIDE, 8), (8, 2**29, 8), (2**29, 8, 8), (SIDE, SIDE), (2**29, 8), (8, 2**29)])
    + [((8, 8, 2**29), "float32"), ((SIDE, 8, SIDE), "float32")],
)
def test_no_index_overflows_past_2_to_the_31_elements(shape, dtype):
    launches, arrays = planned(shape, dtype)
    furthest = furthest_elements(launches[-2:])
    huge = [array for array in arrays if array.size > 2**31]
    assert huge and all(2**31 < furthest[as_buffer(a).allocation] <= a.size for a in huge)


def test_that_an_int_index_would_be_seen_to_overflow():
    arrays = placeholders(PROBLEMS["matmul"], (SIDE, SIDE, 8), np.dtype("f4"))
    furthest = furthest_elements(launches_on(lab.launcher("matmul/naive"), arrays))
    assert furthest[as_buffer(arrays[2]).allocation] < 2**31


def test_a_side_that_an_int_cannot_count_is_refused():
    with pytest.raises(lab.LaunchError, match="longest side"):
        planned((2**31, 1, 1), "float32")


def test_out_may_lie_beside_an_input_but_not_on_it():
    memory = np.ones(40, np.float32)
    a, x = memory[:9].reshape(3, 3), memory[9:12]
    for args in [
        (a, F, memory[8:17].reshape(3, 3)),
        (F, a, a),
        (a, x, memory[11:14]),
        (a, x, a[1]),
        (whole := lab.to_device(F), F, whole),
        (F, hollow := placeholders(PROBLEMS["matmul"], (3, 3, 3), F.dtype)[0], hollow),
    ]:
        with pytest.raises(lab.LaunchError, match="shares memory"):
            product(*args)
    assert (lab.matmul(a, a, memory[9:18].reshape(3, 3)) == 3).all()


def test_matvec_refuses_float16():
    with pytest.raises(lab.LaunchError, match="holds float16"):
        lab.matvec(F.astype("f2"), F[0].astype("f2"))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((F, F[:2]), "do not match"),
        ((F, F.astype("f8")), "Convert one"),
        ((F, F[0]), "must be a matrix"),
        ((F.astype("i8"), F), "int64"),
        ((F, F, F), "shares memory"),
        ((F, F, F[:2].copy()), "out must be"),
        (([[1]], F), "must be an array"),
    ],
)
def test_bad_operands(args, message):
    with pytest.raises(lab.LaunchError, match=message):
        lab.matmul(*args)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("matmul/naive", [(2, 3), (4, 2), (2, 2)]),
        ("matmul/pipelined", [(2, 3), (3, 4), (4, 2)]),
        ("matmul/tiled", [(2, 3), (3,), (2,)]),
        ("matvec/warp_per_row", [(2, 3), (2,), (2,)]),
        ("matvec/row_pieces", [(2, 3), (3,), (3,)]),
    ],
)
def test_a_ready_launcher_refuses_shapes_that_do_not_match(name, shapes):
    with pytest.raises(lab.LaunchError, match="do not match"):
        lab.launcher(name)(*map(lab.zeros, shapes))


def test_a_result_too_large_for_the_simulator_is_refused_before_it_is_made():
    ones = np.ones((2_000_000, 1), np.float32)
    with pytest.raises(lab.Unsupported, match="2,560 MB"):
        lab.matmul(ones, ones.T)
