"""Multiply float32 on tensor cores, as three products of float16 pieces.

That is right only for some data, which the GPU judges, so that the host never waits. Both ways are
launched, this one and the plain one, and the kernels of the way that lost return at once.
"""

import functools
import re
from dataclasses import replace

import numpy as np

from ..compiler.cuda_cpp import CudaKernel, compile_module
from ..compiler.program import Program
from ..errors import LaunchError
from ..launch import routing
from ..launch.arrays import workspace
from ..launch.kernel import Prepared, cdiv
from ..runtime.launch import Launch, TensorMap
from ..runtime.memory import Buffer, Shape
from .forms import Product
from .parts import BOX, Run, layout_defines
from .pipelines import persistent_blocks
from .sources import constants_of, course_kernel
from .speeds import Target

_LEAST_K = 512  # below it, float32 rounds too few times for the pieces to be the more exact
_MOST_BYTES = 4 << 30  # of the pieces
_LEAST_NS = 250_000  # of the plain way. A shorter product would wait for Python's launches.
_MOST_WASTED = 0.1  # of the plain way's time, on a survey that may rule the pieces out
_LEAST_GAIN = 1.25
_LAUNCHES = 4  # before the product or beside it
_TILE = 128
_PHASE_BY_WGMMA, _PHASE_BY_MMA = 0.7, 1.6  # a tile's time, over that at mma.sync's full rate
_SPAN, _VERDICT_INTS = 512, 13  # as in lines.cuh
_HALF, _INT = np.dtype(np.float16), np.dtype(np.int32)


def would_gain(product: Product, target: Target, plain_ns: float) -> bool:
    """Whether to try the pieces, given the estimate for the plain kernels."""
    (M, N, K, dtype, *_), speeds = product, target.speeds
    size = (M + N) * K * dtype.itemsize
    if dtype != np.float32 or product.stack > 1 or K < _LEAST_K or size > _MOST_BYTES:
        return False
    reading = size / speeds.dram_bytes_per_ns
    survey = reading + _LAUNCHES * speeds.launch_ns
    waves = cdiv(cdiv(M, _TILE) * cdiv(N, _TILE), speeds.spec.multiprocessors)
    cycles = 3 * _TILE**2 * K / speeds.tensor
    cycles *= _PHASE_BY_WGMMA if target.runs_hopper else _PHASE_BY_MMA
    in_pieces = survey + 2 * reading + waves * cycles / speeds.clock_ghz
    return plain_ns > max(_LEAST_NS, survey / _MOST_WASTED, _LEAST_GAIN * in_pieces)


@functools.cache
def _gated(program: CudaKernel) -> Program:
    """One of the plain kernels with one more parameter, which can tell it to do nothing."""
    head = re.compile(rf"(\b{program.name}\([^()]*)\) {{")
    text = head.sub(r"\1, const int* is_needed) { if (!*is_needed) return;", program.source)
    return compile_module(text, program.module.recipe[1]).kernels[program.name].program_for(None)


def _if_needed(verdict: Buffer, launch: Launch) -> Launch:
    assert isinstance(launch.program, CudaKernel)
    args = *launch.args, verdict
    return replace(launch, program=_gated(launch.program), args=args, is_early=False)


def _multiplier(product: Product, target: Target, layouts: dict[str, int]) -> Prepared:
    name = "pieces_wgmma" if target.runs_hopper else "pieces_mma"
    c = constants_of(kernel := course_kernel(f"float32/{name}", **layouts))
    blocks = cdiv(product.M, c["BM"]) * cdiv(product.N, c["BN"])
    if target.runs_hopper:
        blocks = persistent_blocks(blocks, target.speeds.spec.multiprocessors)
    return Prepared(kernel, blocks, c["THREADS"], product[:3], c["SHARED_BYTES"], is_early=True)


def prepare(product: Product, target: Target, plain: Run) -> Run:
    """All the launches of a product, which is left to `plain` if its data must not be split."""
    (M, N, K), spans = product[:3], cdiv(product.K, _SPAN)
    defines = layout_defines(product)
    groups = cdiv(M, 32) + cdiv(N, 32)
    tiles = sum(cdiv(rows, 16) * cdiv(cols, 256) for rows, cols in product.stored)
    survey = Prepared(course_kernel("float32/survey", **defines), (groups, spans), 256, (M, N, K))
    grid = cdiv(max(M, N), 128), 2
    judge = Prepared(course_kernel("float32/judge"), grid, 128, (M, N, K), is_early=True)
    kernel = course_kernel("float32/cut_pieces", **defines)
    cut = Prepared(kernel, tiles, (64, 4), (M, N, K), is_early=True)
    multiply = _multiplier(product, target, defines)
    of_a, of_b = ((rows, cdiv(cols, BOX) * BOX) for rows, cols in product.stored)
    ints: list[Shape] = [(spans, M + N, 4), (M + N,), (_VERDICT_INTS,)]

    def run(a: Buffer, b: Buffer, out: Buffer) -> None:
        try:
            pieces = [workspace(shape, _HALF, like=a) for shape in (of_a, of_a, of_b, of_b)]
            surveys, powers, verdict = (workspace(shape, _INT, like=a) for shape in ints)
        except LaunchError:  # the GPU has no room for them
            return plain(a, b, out)
        survey(a, b, surveys, verdict)
        judge(surveys, powers, verdict)
        cut(a, b, *pieces, powers, verdict)
        maps = [TensorMap(piece, (BOX, BOX), True) for piece in pieces]
        multiply(*(maps if target.runs_hopper else pieces), out, powers, verdict)
        with routing.amended(functools.partial(_if_needed, verdict)):
            plain(a, b, out)

    return run
