from numba import cuda, float32


@cuda.jit
def numba_tiled_float32(A, B, C):
    sA = cuda.shared.array((16, 16), float32)
    sB = cuda.shared.array((16, 16), float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    acc = float32(0)
    for start in range(0, A.shape[1], 16):
        sA[ty, tx] = 0
        sB[ty, tx] = 0
        if y < A.shape[0] and start + tx < A.shape[1]:
            sA[ty, tx] = A[y, start + tx]
        if x < B.shape[1] and start + ty < B.shape[0]:
            sB[ty, tx] = B[start + ty, x]
        cuda.syncthreads()
        for k in range(16):
            acc += sA[ty, k] * sB[k, tx]
        cuda.syncthreads()
    if y < C.shape[0] and x < C.shape[1]:
        C[y, x] = acc
