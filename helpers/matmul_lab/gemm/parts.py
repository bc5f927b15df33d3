"""Launch the kernels that can split K among blocks, and that take any layout of their inputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..launch.arrays import address, as_buffer, workspace
from ..launch.kernel import Kernel, Prepared, cdiv
from ..launch.tensor_maps import tensor_map
from ..runtime.launch import TensorMap
from ..runtime.memory import Buffer, DType
from .forms import WIDEST_LOAD, Layout, Product
from .pipelines import multiprocessors, persistent_blocks
from .sources import C_TYPES, HALF_TYPES, Launcher, constants_of, course_kernel

Run = Callable[[Buffer, Buffer, Buffer], None]  # on A and B as they are stored, and C
Make = Callable[..., Kernel]  # a kernel, with some more defines
Copies = tuple[bool, bool]  # whether A and B are first copied

NARROW = ("split_k", "mma_swizzled")  # these can load one element at a time, and others cannot
BOX = 64  # halves along each side of a Hopper kernel's box
_FLOAT32 = np.dtype(np.float32)
_ADDING_THREADS, _PARTS_A_THREAD, _MOST_ADDING_ROWS = 256, 8, 32
_REPACKED_TILE = 64


def c_type(dtype: DType) -> str:
    return (C_TYPES | HALF_TYPES)[dtype.name]


def sum_type(dtype: DType) -> DType:
    return _FLOAT32 if dtype.itemsize == 2 else dtype


def whole_parts(phases: int, most: int) -> int:
    """The most parts, up to `most`, of which none is left empty when all but the last are equal."""
    return cdiv(phases, cdiv(phases, most)) if phases else 1


def adder(count: int, parts: int, dtype: DType, is_aligned: bool) -> Prepared:
    """A launch of add_parts, on the parts and on their total."""
    width, rows = 4 if is_aligned and count % 4 == 0 else 1, 1
    enough_threads = 1024 * multiprocessors()
    while rows * _PARTS_A_THREAD < parts and count // width * rows < enough_threads:
        rows *= 2
    rows = min(rows, _MOST_ADDING_ROWS)
    types = {"T": c_type(sum_type(dtype)), "OUT": c_type(dtype)}
    kernel = course_kernel("basics/add_parts", WIDTH=width, **types)
    across = _ADDING_THREADS // rows
    grid = cdiv(count // width, across)
    return Prepared(kernel, grid, (across, rows), (count, parts), is_early=True)


def repacker(
    rows: int, cols: int, pitch: int, types: tuple[DType, DType], transposes: bool = False
) -> Prepared:
    """A launch of repack, on a matrix and on its copy. The sizes are the copy's."""
    T, OUT = map(c_type, types)
    kernel = course_kernel("basics/repack", T=T, OUT=OUT, TRANSPOSES=int(transposes))
    grid = cdiv(rows, _REPACKED_TILE) * cdiv(pitch, _REPACKED_TILE)
    return Prepared(kernel, grid, (_REPACKED_TILE, 4), (rows, cols, pitch))


def copier(
    rows: int, cols: int, run: int, dtype: DType, transposes: bool = False
) -> Callable[[Buffer], Buffer]:
    """A function that gives an aligned copy, whose rows are padded to a multiple of `run`."""
    pitch = cdiv(cols, run) * run
    repack = repacker(rows, cols, pitch, (dtype, dtype), transposes)

    def copy(matrix: Buffer) -> Buffer:
        repack(matrix, copied := workspace((rows, pitch), dtype, like=matrix))
        return copied

    return copy


def with_copies(run: Run, *copiers: Callable[[Buffer], Buffer] | None) -> Run:
    of_a, of_b = copiers
    if not of_a and not of_b:
        return run
    return lambda a, b, c: run(of_a(a) if of_a else a, of_b(b) if of_b else b, c)


def run_of(name: str, product: Product) -> int:
    """The elements that one of this kernel's wide loads takes."""
    return product.run if name == "split_k" else WIDEST_LOAD // product.dtype.itemsize


def padding_of(name: str, product: Product) -> int:
    """What a copy's rows are padded to a multiple of. TMA is quickest on whole lines."""
    return BOX if name == "any_tile" else run_of(name, product)


def _plain(make: Make, name: str, product: Product, parts: int, is_wide: Copies) -> Run:
    defines: dict[str, int] = {}
    for letter, layout, has_whole_runs in zip("AB", (product.a, product.b), is_wide, strict=True):
        if code := layout.is_transposed + 2 * layout.is_stacked:
            defines[f"LAYOUT_{letter}"] = code
        if not has_whole_runs:
            defines[f"WIDTH_{letter}"] = 1
    c = constants_of(kernel := make(**defines))
    grid = cdiv(product.M, c["BM"]) * cdiv(product.N, c["BN"]), parts, product.stack
    return Prepared(kernel, grid, c["THREADS"], product[:3], c.get("SHARED_BYTES", 0))


def layout_defines(product: Product) -> dict[str, int]:
    """For the kernels that are told of each input's layout by flags, which are 0 unless given."""
    flags = {"A_TRANSPOSED": product.a.is_transposed, "B_TRANSPOSED": product.b.is_transposed}
    flags |= {"A_STACKED": product.a.is_stacked, "B_STACKED": product.b.is_stacked}
    return {name: 1 for name in flags if flags[name]}


def _on_hopper(make: Make, product: Product, parts: int, blocks_each: int) -> Run:
    M, N, K, *_, stack = product
    c_is_map = parts == 1 and product.is_wide(product.run)[2] and (stack == 1 or M % 16 == 0)
    defines = layout_defines(product)
    if parts > 1:
        defines["IS_PART"] = 1
    if not c_is_map:
        defines["C_IS_MAP"] = 0
    c = constants_of(kernel := make(**defines))
    tiles = stack * cdiv(M, c["BM"]) * cdiv(N, c["BN"])
    blocks = min(tiles, max(1, blocks_each * multiprocessors() // parts))
    if blocks_each == 1:
        blocks = persistent_blocks(tiles, blocks)
    launch = Prepared(
        kernel, (blocks, parts), c["THREADS"], (M, N, K, stack), c["SHARED_BYTES"], is_early=True
    )

    def run(a: Buffer, b: Buffer, out: Buffer) -> None:
        if stack > 1:
            a, b, out = (x.part(0, (x.size // x.shape[-1], x.shape[-1])) for x in (a, b, out))
        result = TensorMap(out, (16, BOX), True) if c_is_map else out
        launch(TensorMap(a, (BOX, BOX), True), TensorMap(b, (BOX, BOX), True), result)

    return run


def prepare(
    make: Make, name: str, product: Product, parts: int, copies: Copies, blocks_each: int = 1
) -> Run:
    """All the launches of a product: any copies, the kernel, and the sum of any parts."""
    dtype, run = product.dtype, padding_of(name, product)
    if parts > 1 and sum_type(dtype) != dtype:
        make = functools.partial(make, OUT="float")
    if name == "any_tile":
        main = _on_hopper(make, product, parts, blocks_each)
    else:
        wide_a, wide_b, _ = product.is_wide(run)
        is_wide = wide_a or copies[0] or not product.K, wide_b or copies[1] or not product.K
        main = _plain(make, name, product, parts, is_wide)
    copiers = [
        copier(rows, cols, run, dtype) if is_copied else None
        for (rows, cols), is_copied in zip(product.stored, copies, strict=True)
    ]
    if parts == 1:
        return with_copies(main, *copiers)
    count, wide = product.stack * product.M * product.N, sum_type(dtype)
    add = adder(count, parts, dtype, product.c_starts_aligned)

    def in_parts(a: Buffer, b: Buffer, out: Buffer) -> None:
        main(a, b, results := workspace((parts, count), wide, like=out))
        add(results, out)

    return with_copies(in_parts, *copiers)


def launcher(kernel: Kernel) -> Launcher:
    """For plain matrices. `split_k` gets enough parts for two blocks a multiprocessor."""
    name, c = kernel.name, constants_of(kernel)

    @functools.lru_cache(maxsize=64)
    def plan(product: Product) -> Run:
        tiles = cdiv(product.M, c["BM"]) * cdiv(product.N, c["BN"])
        phases = cdiv(product.K, c.get("BK", BOX))
        wanted = min(2 * multiprocessors() // tiles, phases // 4) if name == "split_k" else 1
        wide_a, wide_b, _ = product.is_wide(run_of(name, product))
        may_copy = name not in NARROW and product.K > 0
        copies = may_copy and not wide_a, may_copy and not wide_b
        count = whole_parts(phases, max(1, wanted))
        return prepare(kernel.with_defines, name, product, count, copies)

    def launch(A: Any, B: Any, C: Any) -> None:
        (M, K), N = A.shape, B.shape[1]
        if name == "any_tile":  # which says why not, if the arrays are out of TMA's reach
            tensor_map(A, (BOX, BOX)), tensor_map(B, (BOX, BOX))
        a, b, out = as_buffer(A, "`A`"), as_buffer(B, "`B`"), as_buffer(C, "`C`")
        out = out if len(out.shape) == 2 else out.part(0, (M, N))
        starts = [address(array) % WIDEST_LOAD == 0 for array in (A, B, C)]
        of_a, of_b = Layout(starts_aligned=starts[0]), Layout(starts_aligned=starts[1])
        plan(Product(M, N, K, a.dtype, of_a, of_b, starts[2]))(a, b, out)

    return launch
