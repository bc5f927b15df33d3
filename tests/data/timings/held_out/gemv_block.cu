__global__ void gemv_block(const float* A, const float* x, float* y, int rows, int cols) {
    __shared__ float partial[1024];
    float sum = 0;
    for (int j = threadIdx.x; j < cols; j += blockDim.x) sum += A[blockIdx.x * cols + j] * x[j];
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) y[blockIdx.x] = partial[0];
}
