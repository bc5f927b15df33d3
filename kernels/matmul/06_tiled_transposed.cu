// The tiled kernel with B's tile stored transposed, which causes bank conflicts unless PAD is 1.
// Launch: TILE x TILE blocks that cover C.
#define TILE 32
#define PAD 0

__global__ void tiled_transposed(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE + PAD];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;

    float sum = 0;
    for (int start = 0; start < K; start += TILE) {
        tile_a[ty][tx] = (row < M && start + tx < K) ? A[row * K + start + tx] : 0;
        tile_b[tx][ty] = (start + ty < K && col < N) ? B[(start + ty) * N + col] : 0;
        __syncthreads();

        for (int k = 0; k < TILE; ++k) {
            sum += tile_a[ty][k] * tile_b[tx][k];
        }
        __syncthreads();
    }
    if (row < M && col < N) {
        C[row * N + col] = sum;
    }
}
