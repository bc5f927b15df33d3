// A block copies tiles of A and B into shared memory, and uses each element TILE times.
// Launch: TILE x TILE blocks that cover C. Whole tiles only: TILE must divide M, N and K.
#define TILE 16

__global__ void tiled_whole(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;

    float sum = 0;
    for (int start = 0; start < K; start += TILE) {  // one phase an iteration
        tile_a[ty][tx] = A[row * K + start + tx];
        tile_b[ty][tx] = B[(start + ty) * N + col];
        __syncthreads();  // nobody reads the tiles until they are full

        for (int k = 0; k < TILE; ++k) {
            sum += tile_a[ty][k] * tile_b[k][tx];
        }
        __syncthreads();  // nobody refills the tiles until all have finished with them
    }
    C[row * N + col] = sum;
}
