"""Time the last kernels of lessons 25 and 26 beside `cupy.cumsum` and cuSPARSE.

    python benchmarks/beside_cupy.py

Each result is compared with NumPy's before it is timed. With no GPU, the same kernels and settings
run in the simulator at a small size, and nothing is timed. The borders of a sparse matrix are
found once, outside the time; the libraries are timed as CuPy calls them.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

import matmul_lab as lab
from matmul_lab.devices.gpu import Gpu
from matmul_lab.launch import devices
from matmul_lab.timing import clock

Works = dict[str, Callable[[], object]]  # each returns its result, as an array with `get`
Case = tuple[str, np.ndarray, Works]


def scans(gpu: Gpu | None, rng: np.random.Generator) -> Iterator[Case]:
    n = 2**26 if gpu else 40_001
    host = rng.integers(-9, 10, n, np.int32)
    x, out = lab.to_device(host), lab.empty(n, np.int32)

    def scan(kernel: lab.Kernel, threads: int, loads: int) -> lab.DeviceArray:
        tiles = lab.cdiv(n, 4 * loads * threads)
        kernel[tiles, threads](x, lab.zeros(1 + tiles, np.uint64), out, n)
        return out

    works: Works = {}
    for threads, loads in [(256, 8), (256, 4), (512, 8), (128, 16)]:  # the lesson's are first
        kernel = lab.load("scan/wide_pass", {"THREADS": threads, "LOADS": loads})["wide_pass"]
        works[f"wide_pass, {threads} x {loads}"] = functools.partial(scan, kernel, threads, loads)
    if gpu:
        theirs = gpu.cupy.asarray(x)
        works["cupy.cumsum"] = lambda: gpu.cupy.cumsum(theirs, dtype=np.int32)
    yield f"Scan of {n:,} ints", host.cumsum(dtype=np.int32), works


def sparse_case(gpu: Gpu | None, rng: np.random.Generator, name: str, lengths: np.ndarray) -> Case:
    M, entries = len(lengths), int(lengths.sum())
    rows, starts = np.repeat(np.arange(M), lengths), np.int32(np.append(0, lengths.cumsum()))
    cols = np.int32(np.sort(rows * M + rng.integers(0, M, entries)) % M)  # in order within a row
    values, x = rng.random(entries, np.float32), rng.random(M, np.float32)
    matrix, x_there, y = (
        [*map(lab.to_device, (values, cols, starts))],
        lab.to_device(x),
        lab.empty(M),
    )

    def multiply(kernels: dict[str, lab.Kernel], borders: lab.DeviceArray) -> lab.DeviceArray:
        kernels["clear_borders"][lab.cdiv(borders.size, 256), 256](borders, y, borders.size)
        launch = kernels["csr_pieces"][lab.cdiv(borders.size - 1, warps), (32, warps)]
        launch(*matrix, borders, x_there, y, entries)
        return y

    works: Works = {}
    warps = lab.load("sparse/csr_pieces")["csr_pieces"].constant("WARPS")
    for piece in (256, 128, 512):  # the lesson's is first
        cuts = np.searchsorted(starts, np.arange(piece, entries, piece), side="right") - 1
        kernels = dict(lab.load("sparse/csr_pieces", {"PIECE": piece}))
        borders = lab.to_device(np.int32([0, *cuts, M - 1]))
        works[f"csr_pieces, {piece}"] = functools.partial(multiply, kernels, borders)
    if gpu:
        from cupyx.cusparse import spmv
        from cupyx.scipy.sparse import csr_matrix

        A = csr_matrix(tuple(map(gpu.cupy.asarray, matrix)), shape=(M, M))
        A.has_canonical_format = True  # so that it keeps repeated columns, as ours does
        works["cuSPARSE"] = functools.partial(spmv, A, *map(gpu.cupy.asarray, (x_there, y)))
    return f"{M:,} {name}", np.bincount(rows, values * x[cols], M), works


def sparse_products(gpu: Gpu | None, rng: np.random.Generator) -> Iterator[Case]:
    entries = 2**25 if gpu else 2**13
    for length in (4, 32, 256):
        yield sparse_case(gpu, rng, f"rows of {length}", np.full(entries // length, length))
    share = 1 / rng.permutation(np.arange(1, entries // 16 + 1))
    yield sparse_case(gpu, rng, "skewed rows", rng.multinomial(entries, share / share.sum()))


def main() -> None:
    gpu, rng = devices.gpu(), np.random.default_rng(0)
    print(f"Measured on {gpu.name}" if gpu else "No GPU: checked in the simulator, and not timed")
    for cases in (scans, sparse_products):
        for title, expected, works in cases(gpu, rng):
            rtol = 1e-3 if expected.dtype.kind == "f" else 0
            for name, work in works.items():
                np.testing.assert_allclose(work().get(), expected, rtol, err_msg=name)
            print(f"{title}: all {len(works)} are right")
            if gpu:
                with lab.unchecked():
                    times = [time.median for time in clock.events(gpu, list(works.values()))]
                for name, seconds in zip(works, times, strict=True):
                    print(f"  {name:22}{1e6 * seconds:9.1f} µs{times[-1] / seconds:7.0%}")


if __name__ == "__main__":
    main()
