__global__ void layer_norm_block(const float* x, float* y, const float* gamma, const float* beta, int rows, int cols) {
    __shared__ float totals[2];
    int base = blockIdx.x * cols;
    if (threadIdx.x < 2) totals[threadIdx.x] = 0;
    __syncthreads();
    float sum = 0, squares = 0;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) {
        float v = x[base + c];
        sum += v;
        squares += v * v;
    }
    for (int d = 16; d; d /= 2) {
        sum += __shfl_down_sync(~0u, sum, d);
        squares += __shfl_down_sync(~0u, squares, d);
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(&totals[0], sum);
        atomicAdd(&totals[1], squares);
    }
    __syncthreads();
    float mean = totals[0] / cols, scale = rsqrtf(totals[1] / cols - mean * mean + 1e-5f);
    for (int c = threadIdx.x; c < cols; c += blockDim.x)
        y[base + c] = (x[base + c] - mean) * scale * gamma[c] + beta[c];
}
