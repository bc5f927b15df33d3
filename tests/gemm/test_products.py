"""`lab.matmul` and `lab.matvec`: their results and their refusals."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab import bfloat16
from matmul_lab.checking.dry_runs import launches_on, placeholders
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.devices.simulator import SIMULATOR
from matmul_lab.devices.simulator.engine.batch import Watcher
from matmul_lab.devices.simulator.loader import load
from matmul_lab.gemm import choice, plans, speeds, stacks
from matmul_lab.gemm.forms import Layout, Product
from matmul_lab.launch.arrays import as_buffer
from support import SIDE, cases, exact, misaligned, operands, product

pytestmark = pytest.mark.usefixtures("simulator")

F = np.ones((3, 3), np.float32)


def planned(shape, dtype):
    """The launches of a product that takes no memory, and the arrays that it was given."""
    task = PROBLEMS["matmul" if len(shape) == 3 else "matvec"]
    arrays = placeholders(task, shape, np.dtype(dtype))
    return launches_on(product, arrays), arrays


def names(launches):
    return [each.program.name for each in launches]


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases([(33, 70, 45), (0, 3, 2), (3, 0, 2), (45, 70), (2, 4100), (0, 3)])
    + [(shape, "float32") for shape in [(1, 1, 1), (1, 41, 9), (40, 1, 9), (21, 35, 1), (3, 4, 0)]]
    + [(shape, "float32") for shape in [(1, 70), (70, 1), (3, 0)]],
)
def test_products(shape, dtype):
    a, b, out = operands(shape, dtype, whole=True)
    result = product(a, b)
    assert isinstance(result, np.ndarray) and result.dtype == dtype
    assert np.array_equal(result, exact(a, b))
    assert np.array_equal(product(lab.to_device(a), lab.to_device(b)).get(), result)
    assert product(a, b, out=out) is out and np.array_equal(out.get(), result)


@pytest.mark.parametrize(
    ("shape", "dtype", "kernels"),
    [
        ((7, 9, 2001), "int32", ["split_k", "add_parts"]),
        ((7, 9, 2001), "float16", ["mma_swizzled", "add_parts"]),
        ((9, 500), "float64", ["short_rows"]),
        ((9, 501), "int32", ["warp_per_row"]),
        ((2, 16_385), "float64", ["row_pieces", "add_parts"]),
        ((9, 1, 500), "float64", ["short_rows"]),
    ],
)
def test_long_sums(shape, dtype, kernels):
    assert names(planned(shape, dtype)[0]) == kernels
    a, b, _ = operands(shape, dtype, whole=True)
    if dtype != "float16":  # numbers that float32 cannot hold
        a += 2**24 + 1
        b %= 2
        b[50:-50] = 0
    assert np.array_equal(product(a, b), exact(a, b))


@pytest.mark.parametrize(
    ("name", "copies"),
    [
        ("mma_stages", (True, True)),
        ("mma_swizzled", (False, False)),
        ("mma_swizzled", (True, True)),
    ],
)
def test_ragged_doubles_on_tensor_cores(name, copies):
    a, b, out = operands((37, 19, 41), "f8", whole=True)
    form, target = Product(37, 19, 41, a.dtype), speeds.target()
    way = next(w for w in choice.ways(form, target) if (w.variant.name, w.copies) == (name, copies))
    a += 2**24 + 1
    plans.prepare(way, form, target)(*map(as_buffer, (a, b, out)))
    assert np.array_equal(out.get(), a @ b)


def test_a_transpose_is_copied_for_a_kernel_that_cannot_read_one():
    a, b, out = operands((20, 12, 70), whole=True)
    form, target = Product(20, 12, 70, a.dtype, Layout(is_transposed=True)), speeds.target()
    way = next(w for w in choice.ways(form, target) if w.variant.settings.get("UNROLL"))
    plans.prepare(way, form, target)(*map(as_buffer, (a.T.copy(), b, out)))
    assert np.array_equal(out.get(), a @ b)


def whole(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("a", "b", "launches"),
    [
        pytest.param(whole(9, 5).T, whole(7, 9).T, 1, id="both transposed"),
        pytest.param(np.asfortranarray(whole(5, 9)), whole(7, 9).T, 1, id="column-major"),
        pytest.param(whole(10, 9)[::-2], whole(9, 14)[:, :7], 1, id="slices"),
        pytest.param(whole(1, 8), whole(7, 8).T, 1, id="a row times a transpose"),
        pytest.param(whole(2, 3, 5, 9), whole(9, 7), 1, id="a stack times one matrix"),
        pytest.param(whole(5, 9), whole(3, 9, 7), 1, id="one matrix times a stack"),
        pytest.param(whole(2, 1, 5, 9), whole(3, 9, 7), 2, id="broadcast both ways"),
        pytest.param(whole(3, 1, 5, 9), whole(1, 1, 9, 7), 1, id="axes of length one"),
        pytest.param(whole(2, 3, 9, 5).mT, whole(2, 3, 9, 7), 1, id="a transposed stack"),
        pytest.param(whole(0, 5, 9), whole(9, 7), 0, id="an empty stack"),
    ],
)
def test_views_and_stacks_as_numpy_takes_them(a, b, launches):
    result = lab.matmul(a, b)
    assert result.flags.c_contiguous and result.shape == (a @ b).shape
    assert np.array_equal(result, a @ b)
    assert len(launches_on(lab.matmul, (a, b))) == launches


def test_a_stack_deeper_than_one_grid(monkeypatch):
    monkeypatch.setattr(stacks, "_DEEPEST_GRID", 2)
    a, b = whole(5, 9), whole(5, 9, 7)
    assert np.array_equal(lab.matmul(a, b), a @ b)
    assert [launch.grid[2] for launch in launches_on(lab.matmul, (a, b))] == [2, 2, 1]


def test_a_device_arrays_transpose():
    a, b, x = whole(9, 5), whole(7, 9), whole(9)
    A, B = lab.to_device(a), lab.to_device(b)
    assert A.T.T is A and np.array_equal(lab.to_device(A.T).get(), a.T)
    assert np.array_equal(lab.matmul(A.T, B.T).get(), a.T @ b.T)
    assert np.array_equal(lab.matvec(A.T, x).get(), a.T @ x)
    with pytest.raises(lab.LaunchError, match="transposed view"):
        lab.launcher("matmul/naive")(A.T, A, lab.empty((5, 5)))
    with pytest.raises(lab.LaunchError, match="shares memory"):
        lab.matmul((square := lab.zeros((3, 3))).T, F, square)


def test_a_transpose_has_the_sizes_and_the_refusals_of_any_device_array():
    stack = whole(2, 3, 4)
    view = lab.to_device(stack).mT
    assert (view.shape, view.ndim, view.size, len(view)) == ((2, 4, 3), 3, 24, 2)
    for array in (view, view.mT):
        with pytest.raises(lab.LaunchError, match="is for one matrix"):
            lab.to_device(array.T)
    for use in (np.asarray, lambda x: x[0], lambda x: x @ stack, lambda x: stack @ x):
        with pytest.raises(lab.LaunchError, match="device memory"):
            use(view)


@pytest.mark.parametrize("arch", [90, 75], ids=["on tensor cores", "through float32"])
def test_bfloat16_is_summed_in_float32(monkeypatch, arch):
    known = speeds.target()
    older = replace(known.speeds, spec=replace(known.speeds.spec, arch=arch))
    monkeypatch.setattr(speeds, "target", lambda: replace(known, speeds=older))
    a, b = (4 * x for x in operands((5, 7, 301), bfloat16.dtype(), whole=True)[:2])
    assert ("mma_swizzled" in names(launches_on(lab.matmul, (a, b)))) == (arch == 90)
    result = lab.matmul(a, b)
    assert result.dtype == a.dtype and np.array_equal(result, exact(a, b))


def test_float16_is_summed_in_float32():
    verdict = lab.check(lab.matmul, dtype="f2", shapes=[(5, 7, 3), (9, 8, 70)])
    assert verdict, verdict


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((8, 16, 24), "f4"), ((8, 16, 24), "f2"), ((8, 16), "f4"), ((2, 8200), "f4")],
)
def test_arrays_may_start_anywhere(shape, dtype):
    a, b, out = operands(shape, dtype, whole=True)
    assert np.array_equal(product(*map(misaligned, (a, b, out.get()))).get(), exact(a, b))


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
    [(shape, "float16") for shape in [(SIDE, SIDE, 8), (8, 2**29, 8), (2**29, 8, 8)]]
    + [
        (shape, "float32")
        for shape in [(SIDE, SIDE, 8), (8, 2**29, 8), (2**29, 8, 8), (8, 8, 2**29)]
    ]
    + [(shape, "float32") for shape in [(SIDE, SIDE), (2**29, 8), (8, 2**29)]],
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


def test_a_predicted_product_is_not_taken_for_a_result():
    with lab.predict():
        assert np.isnan(lab.matmul(F, F)).all()


def test_matvec_refuses_float16():
    with pytest.raises(lab.LaunchError, match="holds float16"):
        lab.matvec(F.astype("f2"), F[0].astype("f2"))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((F, F[:2]), "do not match"),
        ((F, F.astype("f8")), "Convert one"),
        ((F, F[0]), "must be a matrix.*lab.matvec"),
        ((F, F, np.broadcast_to(F.copy(), (3, 3))), "read-only"),
        ((np.stack([F] * 2), np.stack([F] * 3)), "each axis of the two stacks"),
        ((F, F, np.ones((3, 3), "f4").T), "not contiguous"),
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stack", "shape", "transposed", "count"),
    [
        (1, (70, 75, 65), (False, False), 1),  # ragged rows of C
        (3, (80, 72, 40), (False, True), 1),  # a tile that overhangs the next matrix
        (2, (70, 72, 128), (True, False), 1),  # and a box of C that would
        (2, (64, 72, 128), (False, False), 2),
    ],
)
def test_hoppers_kernel_takes_ragged_results_and_stacks(stack, shape, transposed, count):
    (M, N, K), rng = shape, np.random.default_rng(0)
    a, b = (np.float16(rng.integers(-3, 4, (stack, *sides))) for sides in ((M, K), (K, N)))
    form = Product(*shape, a.dtype, *(Layout(swap, stack > 1) for swap in transposed), stack=stack)
    h100 = speeds.target().speeds
    target = speeds.Target(h100, True, h100.spec.block_shared_bytes)
    way = next(w for w in choice.ways(form, target) if w.variant.name == "any_tile")
    stored = [
        x.swapaxes(1, 2).copy() if swap else x for x, swap in zip((a, b), transposed, strict=True)
    ]
    arrays = [lab.to_device(x if stack > 1 else x[0]) for x in (*stored, np.full_like(a @ b, 77))]
    plans.prepare(way._replace(parts=count), form, target)(*map(as_buffer, arrays))
    assert np.array_equal(arrays[2].get().reshape(stack, M, N), a @ b)
