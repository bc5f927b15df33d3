"""What several test modules share."""

import contextlib
import functools
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.compiler.lexer import lex
from matmul_lab.course.sheet import sheets
from matmul_lab.devices.simulator import SIMULATOR
from matmul_lab.gemm.catalog import NAMES
from matmul_lab.runtime.memory import Fill

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"
TYPES = ["float16", "float32", "float64", "int32"]
UNKNOWN_INSTRUCTION = 'asm volatile("pmevent 1;")'  # to the simulator; a GPU only counts it
SIDE = 46_400  # its square is a little over 2**31
HOPPER = [name for name in NAMES if name.startswith("hopper/")]
TENSOR = [name for name in NAMES if name.startswith("tensor/")]
_WITH_LARGE_TILES = [
    f"matmul/{name}"
    for name in (
        "register_tiles", "wide_loads", "transposed_a", "warp_tiles", "double_buffered", "pipelined"
    )
]  # fmt: skip


def stored(name):
    return json.loads((DATA / name).read_text(encoding="utf-8"))


def cases(shapes):
    """Each shape in each type that its product takes."""
    return [
        pytest.param(shape, dtype, id=f"{'x'.join(map(str, shape))}-{dtype}")
        for shape in shapes
        for dtype in TYPES[len(shape) == 2 :]
    ]


def kernel(source, **defines):
    """The only kernel of a source."""
    (only,) = lab.compile(source, defines).values()
    return only


def on_hopper(A, B, C):
    """A right product, by a kernel that only an sm_90 GPU can run."""
    (M, K), N = A.shape, B.shape[1]
    _naive_on_hopper()[lab.cdiv(M * N, 128), 128](A, B, C, M, N, K)


@functools.cache
def _naive_on_hopper():
    return kernel("""__global__ void f(float* A, float* B, float* C, size_t M, size_t N, int K) {
        asm volatile("wgmma.fence.sync.aligned;");
        size_t i = blockIdx.x * 128ull + threadIdx.x;
        float sum = 0;
        if (i >= M * N) return;
        for (int k = 0; k < K; ++k) sum += A[i / N * K + k] * B[k * N + i % N];
        C[i] = sum; }""")


def operands(shape, dtype=np.float32, whole=False):
    """Two inputs and an unwritten output, for an (M, N, K) or an (M, N) product."""
    rng = np.random.default_rng(list(shape))
    *inputs, output = PROBLEMS["matmul" if len(shape) == 3 else "matvec"].array_shapes(shape)
    whole = whole or np.dtype(dtype).kind == "i"
    a, b = (rng.integers(-4, 5, s) if whole else rng.standard_normal(s) for s in inputs)
    return a.astype(dtype), b.astype(dtype), lab.empty(output, dtype)


def misaligned(host):
    """A copy in the simulator's memory that starts one element past an aligned address."""
    buffer = SIMULATOR.memory.allocate(host.shape, host.dtype, Fill.ZEROS, start=host.itemsize)
    buffer.write(host)
    return lab.DeviceArray(buffer)


def exact(a, b):
    """The product of small whole numbers, rounded once to their type."""
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


def product(a, b, out=None):
    return (lab.matmul if len(b.shape) == 2 else lab.matvec)(a, b, out)


def python(code, *wrapper):
    """Run code in another process, which can import these helpers."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
    command = [*wrapper, sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=280)


def traced(launch, *args, **options):
    with lab.trace() as t:
        launch(*args, **options)
    return t


def edited(source, *edits):
    """The only kernel of a source, with each of some texts replaced by the one after it."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return kernel(source)


def clean(t):
    assert not t.faults and not t.caveats, t


def only_fault(t, kind, line, *phrases):
    assert [(fault.kind, fault.line) for fault in t.faults] == [(kind, line)], t
    words = " ".join(t.faults[0].message.split())
    assert all(phrase in words for phrase in phrases), words


def on_both(launch, *inputs, out_shape, dtype):
    """What a launch writes in the simulator, and what it writes on the device."""
    results = []
    for place in (lab.trace(), contextlib.nullcontext()):
        out = lab.empty(out_shape, dtype)
        with place as t:
            launch(*inputs, out)
        assert not (t and t.faults), t
        results.append(out.get())
    return results


def course_launches():
    """The float32 kernels that Nsight Compute has counted, with shapes that suit them."""
    others = (*HOPPER, *TENSOR, "matmul/stream_k", "matmul/split_k", "matvec/short_rows")
    variants = [(name, {}) for name in NAMES if name not in others]
    variants += [("matmul/tiled", {"TILE": 32}), ("matmul/tiled_transposed", {"PAD": 1})]
    variants += [("matvec/block_tree", {"WIDTH": 1024, "ROWS": 1})]
    for name, defines in variants:
        shapes = [(64, 64, 64), (50, 70, 45)] if "matmul" in name else [(256, 256), (100, 77)]
        if name in _WITH_LARGE_TILES:
            shapes = [(256, 128, 32), (150, 134, 21)]
        elif name == "matvec/row_pieces":
            shapes = [(8, 4096), (5, 2777)]
        for shape in shapes[: 1 if "whole" in name else 2]:
            yield name, defines, shape


def edited_solution(name, edits):
    """An exercise's worked solution, with each of some texts replaced."""
    sheet = sheets()[name]
    code, python = sheet.kernel_source, sheet.python
    for old, new in edits.items():
        assert old in code + python
        code, python = code.replace(old, new), python.replace(old, new)
    if sheet.program:
        return code
    return replace(sheet, cuda=code, python=python, changes=[]).worked_answer(name)


def run_cell(source, scope):
    """Run a notebook's cell in this process. A `%%cuda_program` must be one that is kept."""
    line, newline, body = source.partition("\n")
    if line.startswith("%%cuda_program --as "):
        scope[line.split()[-1]] = newline + body
    elif line == "%%cuda":
        scope |= lab.compile(newline + body) if lex(body) else {}
    else:
        exec(source, scope)
