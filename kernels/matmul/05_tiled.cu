// Tiles for any shape: where a tile hangs over the edge of its matrix, it is filled with zeros.
// Launch: TILE x TILE blocks that cover C. Each matrix has under 2^31 elements.
#define T float
#define TILE 16

__global__ void tiled(const T* A, const T* B, T* C, int M, int N, int K) {
    __shared__ T tile_a[TILE][TILE];
    __shared__ T tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;

    T sum = 0;
    for (int start = 0; start < K; start += TILE) {
        // A thread outside C stays on: others need the slots that it fills.
        tile_a[ty][tx] = (row < M && start + tx < K) ? A[row * K + start + tx] : 0;
        tile_b[ty][tx] = (start + ty < K && col < N) ? B[(start + ty) * N + col] : 0;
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
