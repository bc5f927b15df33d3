import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.ladder.catalog import NAMES
from support import operands

F = np.ones((3, 3), np.float32)


@pytest.mark.parametrize("name", NAMES)
def test_course_kernels_pass(name):
    shapes = [(16, 16, 16), (32, 48, 64)] if name == "matmul/tiled_whole" else None
    assert lab.check(lab.launcher(name), name.split("/")[0], shapes=shapes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    "shape", [(33, 70, 45), (0, 3, 2), (3, 2, 0), (45, 70), (2, 4100), (3, 0), (0, 3)]
)
def test_products(shape, dtype):
    a, b, out = operands(shape, dtype, whole=True)
    product = lab.matmul if len(shape) == 3 else lab.matvec
    result = product(a, b)
    assert (
        isinstance(result, np.ndarray) and result.dtype == dtype and np.array_equal(result, a @ b)
    )
    assert np.array_equal(product(lab.to_device(a), lab.to_device(b)).get(), a @ b)
    assert product(a, b, out=out) is out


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
