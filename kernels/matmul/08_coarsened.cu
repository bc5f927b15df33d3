// Each thread computes a column of ROWS outputs, so one value of B serves ROWS products.
// Launch: TILE x (TILE / ROWS) blocks, one for each TILE x TILE tile of C.
// Each matrix has under 2^31 elements.
#define TILE 32
#define ROWS 8

__global__ void coarsened(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE];
    int tx = threadIdx.x, first = threadIdx.y * ROWS;  // our column and first row in the tile
    int top = blockIdx.y * TILE;
    int col = blockIdx.x * TILE + tx;

    float sum[ROWS] = {};
    for (int start = 0; start < K; start += TILE) {
        for (int i = 0; i < ROWS; ++i) {  // there are fewer threads, so each fills more slots
            int y = first + i;
            tile_a[y][tx] = (top + y < M && start + tx < K) ? A[(top + y) * K + start + tx] : 0;
            tile_b[y][tx] = (start + y < K && col < N) ? B[(start + y) * N + col] : 0;
        }
        __syncthreads();

        #pragma unroll
        for (int k = 0; k < TILE; ++k) {
            float b = tile_b[k][tx];
            for (int i = 0; i < ROWS; ++i) {
                sum[i] += tile_a[first + i][k] * b;
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < ROWS; ++i) {
        int row = top + first + i;
        if (row < M && col < N) {
            C[row * N + col] = sum[i];
        }
    }
}
