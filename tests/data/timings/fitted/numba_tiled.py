from numba import cuda, float32


@cuda.jit
def numba_tiled(A, B, C):
    tile_a = cuda.shared.array((16, 16), float32)
    tile_b = cuda.shared.array((16, 16), float32)
    col, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for phase in range(A.shape[1] // 16):
        tile_a[y, x] = A[row, phase * 16 + x]
        tile_b[y, x] = B[phase * 16 + y, col]
        cuda.syncthreads()
        for k in range(16):
            total += tile_a[y, k] * tile_b[k, x]
        cuda.syncthreads()
    C[row, col] = total
