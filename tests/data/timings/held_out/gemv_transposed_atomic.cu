__global__ void gemv_transposed_atomic(const float* A, const float* x, float* y, int rows, int cols) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= cols) return;
    float sum = 0;
    for (int i = blockIdx.y; i < rows; i += gridDim.y) sum += A[i * cols + j] * x[i];
    atomicAdd(y + j, sum);
}
