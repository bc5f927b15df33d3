// The tiled kernel with its tile size chosen at launch, in dynamic shared memory.
// Launch: square blocks that cover C, and shared_bytes for two tiles of floats.
__global__ void tiled_dynamic(const float* A, const float* B, float* C, int M, int N, int K) {
    extern __shared__ float tiles[];
    int size = blockDim.x;
    float* tile_a = tiles;
    float* tile_b = tiles + size * size;
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * size + ty;
    int col = blockIdx.x * size + tx;

    float sum = 0;
    for (int start = 0; start < K; start += size) {
        tile_a[ty * size + tx] = (row < M && start + tx < K) ? A[row * K + start + tx] : 0;
        tile_b[ty * size + tx] = (start + ty < K && col < N) ? B[(start + ty) * N + col] : 0;
        __syncthreads();

        for (int k = 0; k < size; ++k) {
            sum += tile_a[ty * size + k] * tile_b[k * size + tx];
        }
        __syncthreads();
    }
    if (row < M && col < N) {
        C[row * N + col] = sum;
    }
}
