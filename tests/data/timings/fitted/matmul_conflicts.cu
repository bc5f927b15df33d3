// The tiles are indexed [x][y], so a warp's lanes meet in few banks.
#define TILE_WIDTH 16
#define PAD 0
__global__ void matmul_conflicts(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float left[TILE_WIDTH][TILE_WIDTH + PAD], right[TILE_WIDTH][TILE_WIDTH + PAD];
    int x = threadIdx.x, y = threadIdx.y;
    int i = blockIdx.y * TILE_WIDTH + y, j = blockIdx.x * TILE_WIDTH + x;
    float s = 0;
    for (int base = 0; base < K; base += TILE_WIDTH) {
        left[x][y] = A[i * K + base + x];
        right[x][y] = B[(base + y) * N + j];
        __syncthreads();
        for (int k = 0; k < TILE_WIDTH; k++) s += left[k][y] * right[x][k];
        __syncthreads();
    }
    C[i * N + j] = s;
}
