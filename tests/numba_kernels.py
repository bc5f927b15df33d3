"""A correct Numba kernel for any shape, and some with an `assert`, which pytest would rewrite."""

from numba import cuda, float32

import matmul_lab as lab

TILE = 16


@cuda.jit(device=True)
def element(X, row, col):
    return X[row, col] if row < X.shape[0] and col < X.shape[1] else float32(0)


@cuda.jit
def tiled(A, B, C):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, A.shape[1], TILE):
        tile_a[ty, tx] = element(A, row, start + tx)
        tile_b[ty, tx] = element(B, start + ty, col)
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    if row < C.shape[0] and col < C.shape[1]:
        C[row, col] = total


KERNEL = lab.from_numba(tiled)


def tiled_matmul(A, B, C):
    KERNEL[(lab.cdiv(C.shape[1], TILE), lab.cdiv(C.shape[0], TILE)), (TILE, TILE)](A, B, C)


def asserts(A, out):
    t = cuda.threadIdx.x
    assert t < 32
    assert t < 30, "too far"  # failed-assert 30
    assert t < 31
    out[t] = 1


@cuda.jit(device=True)
def positive(value):
    assert value > 0
    return value


def one_fails(out):
    assert cuda.grid(1) != 1_234_567
    out[cuda.grid(1)] = 1


def calls_positive(out):
    out[cuda.grid(1)] = positive(cuda.grid(1))
