// One thread for each row, with x passing through shared memory a tile at a time.
// Launch: 1-D blocks of TILE threads, enough of them to cover M.
#define TILE 256

__global__ void shared_x(const float* A, const float* x, float* y, int M, int N) {
    __shared__ float tile_x[TILE];
    int row = blockIdx.x * TILE + threadIdx.x;
    const float* a = A + (size_t)row * N;

    float sum = 0;
    for (int start = 0; start < N; start += TILE) {
        int count = min(TILE, N - start);
        if (threadIdx.x < count) {
            tile_x[threadIdx.x] = x[start + threadIdx.x];
        }
        __syncthreads();

        if (row < M) {
            for (int k = 0; k < count; ++k) {
                sum += a[start + k] * tile_x[k];
            }
        }
        __syncthreads();
    }
    if (row < M) {
        y[row] = sum;
    }
}
