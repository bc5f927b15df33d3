// The number of rows is an argument, so `sums` cannot live in registers.
__global__ void matmul_local_array(const float* A, const float* B, float* C, int M, int N, int K, int rows) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int first = (blockIdx.y * blockDim.y + threadIdx.y) * rows;
    float sums[32];
    for (int r = 0; r < rows; r++) sums[r] = 0;
    for (int k = 0; k < K; k++) {
        float b = B[k * N + col];
        for (int r = 0; r < rows; r++) sums[r] += A[(first + r) * K + k] * b;
    }
    for (int r = 0; r < rows; r++) C[(first + r) * N + col] = sums[r];
}
