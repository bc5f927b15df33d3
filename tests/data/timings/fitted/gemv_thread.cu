__global__ void gemv_thread(const float* A, const float* x, float* y, int rows, int cols) {
    int i = blockDim.x * blockIdx.x + threadIdx.x;
    if (i < rows) {
        float dot = 0.f;
        for (int j = 0; j < cols; ++j) dot += A[i * cols + j] * x[j];
        y[i] = dot;
    }
}
