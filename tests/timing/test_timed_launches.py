"""The set of timed launches is sound."""

import collections
import math

import numpy as np
import pytest

import matmul_lab as lab
import timed_launches
from matmul_lab.checking.dry_runs import launches_on

RECORDS = timed_launches.records()


def test_ids_are_unique():
    assert max(collections.Counter(record["id"] for record in RECORDS).values()) == 1


@pytest.mark.parametrize("kind", ["", "modern_"])
def test_a_third_of_the_kernels_are_held_out_whole_from_every_family(kind):
    fitted, held = (timed_launches.records(kind + part) for part in ("fitted", "held_out"))
    fitted_kernels, held_kernels = (
        {r.get("kernel") or r["launcher"] for r in rows} for rows in (fitted, held)
    )
    assert not fitted_kernels & held_kernels
    assert len(held_kernels) == len(fitted_kernels | held_kernels) // 3
    assert {r["family"] for r in held} == {r["family"] for r in fitted}
    assert all(r["held_out"] for r in held) and not any(r["held_out"] for r in fitted)


def test_no_array_is_over_a_gigabyte():
    arrays = [array for record in RECORDS for array in timed_launches.described(record)]
    assert max(math.prod(shape) * dtype.itemsize for shape, dtype, *_ in arrays) <= 1 << 30


def test_a_record_launches_its_kernel(simulator):
    record = next(r for r in RECORDS if r["kernel"] == "saxpy")
    small = record | {"grid": [1], "arrays": [[200], [200]], "numbers": [200, 0.5]}
    launch, (x, y) = timed_launches.prepare(small)
    expected = 0.5 * x.get() + y.get()
    launch(x, y)
    np.testing.assert_array_equal(y.get(), expected)


def test_each_layer_has_weights_of_its_own():
    record = next(r for r in RECORDS if r.get("layers") == 32)
    with lab.predict():
        launches = launches_on(*timed_launches.prepare(record, timed_launches.stand_ins))
    assert len({launch.args[0].identity for launch in launches}) == 32
    assert len({launch.args[1].identity for launch in launches}) == 1


@pytest.mark.parametrize("fill", timed_launches.INDICES)
def test_stand_ins_have_the_real_indices_and_nothing_else(simulator, fill):
    indices = {"shape": [50], "dtype": "int32", "fill": fill, "below": 50}
    record = {"dtype": "float32", "arrays": [indices, [8, 8]]}
    real, cheap = timed_launches.real_arrays(record), timed_launches.stand_ins(record)
    np.testing.assert_array_equal(cheap[0], real[0].get())
    assert 0 <= cheap[0].min() <= cheap[0].max() < 50
    assert np.isnan(cheap[1].get()).all()
