#define TILE_WIDTH 16
__global__ void matmul_prefetch(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float sA[2][TILE_WIDTH][TILE_WIDTH], sB[2][TILE_WIDTH][TILE_WIDTH];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE_WIDTH + ty, col = blockIdx.x * TILE_WIDTH + tx;
    sA[0][ty][tx] = A[row * K + tx];
    sB[0][ty][tx] = B[ty * N + col];
    __syncthreads();
    float sum = 0.f;
    int tiles = K / TILE_WIDTH;
    for (int t = 0; t < tiles; t++) {
        int now = t % 2;
        if (t + 1 < tiles) {
            sA[1 - now][ty][tx] = A[row * K + (t + 1) * TILE_WIDTH + tx];
            sB[1 - now][ty][tx] = B[((t + 1) * TILE_WIDTH + ty) * N + col];
        }
        for (int k = 0; k < TILE_WIDTH; k++) sum += sA[now][ty][k] * sB[now][k][tx];
        __syncthreads();
    }
    C[row * N + col] = sum;
}
