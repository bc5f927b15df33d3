// Faulty on purpose: its guards test the flat index, not the row and the column.
// Launch: TILE x TILE blocks that cover C.
#define TILE 16

__global__ void flat_guard(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;

    float sum = 0;
    for (int start = 0; start < K; start += TILE) {
        int a = row * K + start + tx;
        int b = (start + ty) * N + col;
        tile_a[ty][tx] = a < M * K ? A[a] : 0;
        tile_b[ty][tx] = b < K * N ? B[b] : 0;
        __syncthreads();

        for (int k = 0; k < TILE; ++k) {
            sum += tile_a[ty][k] * tile_b[k][tx];
        }
        __syncthreads();
    }
    if (row < M && col < N) {
        C[row * N + col] = sum;
    }
}
