"""What several test modules share."""

import contextlib
import json
from pathlib import Path

import numpy as np

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"


def stored(name):
    return json.loads((DATA / name).read_text(encoding="utf-8"))


def kernel(source, **defines):
    """The only kernel of a source."""
    (only,) = lab.compile(source, defines).values()
    return only


def operands(shape, dtype=np.float32, whole=False):
    """Two inputs and an unwritten output, for an (M, N, K) or an (M, N) product."""
    rng = np.random.default_rng(list(shape))
    *inputs, output = PROBLEMS["matmul" if len(shape) == 3 else "matvec"].array_shapes(shape)
    whole = whole or np.dtype(dtype).kind == "i"
    a, b = (rng.integers(-4, 5, s) if whole else rng.standard_normal(s) for s in inputs)
    return a.astype(dtype), b.astype(dtype), lab.empty(output, dtype)


def traced(launch, *args, **options):
    with lab.trace() as t:
        launch(*args, **options)
    return t


def on_both(launch, *inputs, out_shape, dtype):
    """What a launch writes in the simulator, and what it writes on the device."""
    results = []
    for place in (lab.trace(), contextlib.nullcontext()):
        out = lab.empty(out_shape, dtype)
        with place:
            launch(*inputs, out)
        results.append(out.get())
    return results


def course_launches():
    """Each correct course kernel, with a launcher and shapes that suit it."""
    from matmul_lab.ladder.catalog import NAMES

    variants = [(name, {}) for name in NAMES]
    variants += [("matmul/tiled", {"TILE": 32}), ("matmul/tiled_transposed", {"PAD": 1})]
    variants += [("matvec/block_tree", {"WIDTH": 1024, "ROWS": 1})]
    for name, defines in variants:
        shapes = [(64, 64, 64), (50, 70, 45)] if "matmul" in name else [(256, 256), (100, 77)]
        for shape in shapes[: 1 if "whole" in name else 2]:
            yield name, defines, shape
