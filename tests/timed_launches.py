"""Turn the records of tests/data/timings/ into launches. Its README describes a record."""

import functools
import itertools
import json
import runpy
from pathlib import Path

import numpy as np

import matmul_lab as lab
from matmul_lab import bfloat16
from matmul_lab.launch import devices

FOLDER = Path(__file__).parent / "data" / "timings"
SETS = ("starter", "fitted", "held_out", "ladder", "modern_fitted", "modern_held_out")
STOCK = 4_194_301  # a prime, so that repeating this many numbers repeats no row or column
_STOCKS = 6  # a record with more arrays than this uses the same numbers again

# The fills whose values decide addresses. Each takes a generator, a count, and a limit.
INDICES = {
    "uniform": lambda rng, count, below: rng.integers(below, size=count, dtype=np.int32),
    "skewed": lambda rng, count, below: np.minimum(rng.geometric(0.25, count) - 1, below - 1),
    "equal": lambda rng, count, below: np.full(count, below // 2),
    "permutation": lambda rng, count, below: rng.permutation(count),
}


def records(*sets):
    """The records of these sets, or of all."""
    return [r for name in sets or SETS for r in json.loads((FOLDER / f"{name}.json").read_text())]


@functools.cache
def _kernel(file, name, defines):
    if file.endswith(".py"):
        return lab.from_numba(runpy.run_path(str(FOLDER / file))[name])
    return lab.compile((FOLDER / file).read_text(), dict(defines))[name]


def kernel_of(record):
    """The Kernel of a record that is not one of the ladder's."""
    return _kernel(record["file"], record["kernel"], tuple(record["defines"].items()))


def launcher_of(record):
    """A function that takes the record's arrays, and launches."""
    if "launcher" in record:
        return lab.launcher(record["launcher"], **record["defines"])
    launch = kernel_of(record)[tuple(record["grid"]), tuple(record["block"])]
    numbers, shared_bytes = record["numbers"], record.get("shared_bytes", 0)
    layers = record.get("layers", 1)

    def each_layer(*arrays):
        for weights in arrays[:layers]:
            launch(weights, *arrays[layers:], *numbers, shared_bytes=shared_bytes)

    return each_layer


def described(record):
    """Each array's shape, dtype, fill and limit."""
    weights, *others = record["arrays"]
    for array in [weights] * record.get("layers", 1) + others:
        given = array if isinstance(array, dict) else {"shape": array}
        name = given.get("dtype", record["dtype"])
        dtype = bfloat16.dtype() if name == "bfloat16" else np.dtype(name)
        yield tuple(given["shape"]), dtype, given.get("fill", "normal"), given.get("below")


def _indices(shape, dtype, fill, below):
    values = INDICES[fill](np.random.default_rng(0), int(np.prod(shape)), below)
    return values.astype(dtype).reshape(shape)


@functools.cache
def _stock(dtype, position):
    rng = np.random.default_rng(position)
    if dtype.kind not in "iu":
        return rng.standard_normal(STOCK, np.float32).astype(dtype)
    return rng.integers(100, size=STOCK, dtype=dtype)


def _real(position, shape, dtype, fill, below):
    if fill in INDICES:
        return lab.to_device(_indices(shape, dtype, fill, below))
    if fill == "zeros":
        return lab.zeros(shape, dtype)
    stock, gpu = _stock(dtype, position), devices.gpu()
    # Repeating it there is much quicker than copying it, for the types that CuPy has.
    if gpu and np.prod(shape) > STOCK and not bfloat16.is_one(dtype):
        repeated = gpu.cupy.resize(gpu.memory.upload(stock).array, shape)
        return lab.DeviceArray(gpu.cupy.ascontiguousarray(repeated))
    return lab.to_device(np.resize(stock, shape))


def real_arrays(record):
    """The arrays that the record was timed on, in device memory."""
    return [_real(position % _STOCKS, *array) for position, array in enumerate(described(record))]


def stand_ins(record):
    """For use inside `lab.predict`: empty arrays, but for those whose values decide addresses."""
    return [
        _indices(shape, dtype, fill, below) if fill in INDICES else lab.empty(shape, dtype)
        for shape, dtype, fill, below in described(record)
    ]


def prepare(record, arrays=real_arrays):
    """`launch` and `arrays`, such that `launch(*arrays)` does what was timed."""
    for name in record.get("constants", ()):
        variable = kernel_of(record).variable(name)
        variable.set(np.random.default_rng(0).standard_normal(variable.shape))
    return launcher_of(record), arrays(record)


def predicted(record, gpu):
    with lab.predict(gpu) as prediction:
        launch, arrays = prepare(record, stand_ins)
        launch(*arrays)
    return prediction


def accuracy(chosen, seconds, gpu):
    """The share within 25%, the median error, and whether each clear pair is in the right order.

    `seconds` has the prediction for each id. A pair is clear if it is two launches of one problem
    whose measured times differ by over 25%.
    """
    errors = np.array([abs(seconds[r["id"]] / r["seconds"][gpu] - 1) for r in chosen])
    in_order = [
        seconds[quick["id"]] < seconds[slow["id"]]
        for quick, slow in itertools.permutations(chosen, 2)
        if quick.get("problem") and quick["problem"] == slow.get("problem")
        if slow["seconds"][gpu] > 1.25 * quick["seconds"][gpu]
    ]
    return np.mean(errors <= 0.25), np.median(errors), in_order
