#define REAL float
#define TILE_WIDTH 16
#define PAD 0
__global__ void matmul_tiled(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    __shared__ REAL As[TILE_WIDTH][TILE_WIDTH + PAD];
    __shared__ REAL Bs[TILE_WIDTH][TILE_WIDTH + PAD];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE_WIDTH + ty, col = blockIdx.x * TILE_WIDTH + tx;
    REAL value = 0;
    for (int t = 0; t < (K + TILE_WIDTH - 1) / TILE_WIDTH; ++t) {
        if (row < M && t * TILE_WIDTH + tx < K) As[ty][tx] = A[row * K + t * TILE_WIDTH + tx];
        else As[ty][tx] = 0;
        if (col < N && t * TILE_WIDTH + ty < K) Bs[ty][tx] = B[(t * TILE_WIDTH + ty) * N + col];
        else Bs[ty][tx] = 0;
        __syncthreads();
        for (int i = 0; i < TILE_WIDTH; ++i) value += As[ty][i] * Bs[i][tx];
        __syncthreads();
    }
    if (row < M && col < N) C[row * N + col] = value;
}
