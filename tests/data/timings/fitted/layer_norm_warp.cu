__device__ float warp_sum(float v) {
    for (int m = 16; m > 0; m >>= 1) v += __shfl_xor_sync(0xffffffff, v, m);
    return v;
}

__global__ void layer_norm_warp(const float* x, float* y, const float* gamma, const float* beta, int rows, int cols) {
    int r = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (r >= rows) return;
    float sum = 0, squares = 0;
    for (int c = lane; c < cols; c += 32) sum += x[r * cols + c];
    float mean = warp_sum(sum) / cols;
    for (int c = lane; c < cols; c += 32) squares += (x[r * cols + c] - mean) * (x[r * cols + c] - mean);
    float scale = rsqrtf(warp_sum(squares) / cols + 1e-5f);
    for (int c = lane; c < cols; c += 32) y[r * cols + c] = (x[r * cols + c] - mean) * scale * gamma[c] + beta[c];
}
