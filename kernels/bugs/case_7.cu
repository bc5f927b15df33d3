// Faulty on purpose: the tiled kernel, slightly shortened.
// Launch: TILE x TILE blocks that cover C.
#define TILE 16

__global__ void case_7(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;

    float sum = 0;
    for (int start = 0; start < K; start += TILE) {
        tile_a[ty][tx] = (row < M && start + tx < K) ? A[row * K + start + tx] : 0;
        tile_b[ty][tx] = (start + ty < K && col < N) ? B[(start + ty) * N + col] : 0;
        __syncthreads();

        for (int k = 0; k < TILE; ++k) {
            sum += tile_a[ty][k] * tile_b[k][tx];
        }
    }
    if (row < M && col < N) {
        C[row * N + col] = sum;
    }
}
