__global__ void gemv_transposed(const float* A, const float* x, float* y, int rows, int cols) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= cols) return;
    float sum = 0;
    for (int i = 0; i < rows; i++) sum += A[i * cols + j] * x[i];
    y[j] = sum;
}
