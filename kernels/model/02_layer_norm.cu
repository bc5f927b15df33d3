// Give a vector the mean 0 and the variance 1, and then a gain and a bias for each element.
// Launch: one warp.
__device__ float warp_sum(float v) {
    for (int step = 16; step > 0; step /= 2) v += __shfl_xor_sync(0xffffffff, v, step);
    return v;
}

__global__ void layer_norm(const float* x, const float* gain, const float* bias, float* out,
                           int N) {
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < N; i += 32) sum += x[i];
    float mean = warp_sum(sum) / N;
    for (int i = threadIdx.x; i < N; i += 32) squares += (x[i] - mean) * (x[i] - mean);
    float scale = rsqrtf(warp_sum(squares) / N + 1e-5f);
    for (int i = threadIdx.x; i < N; i += 32) out[i] = (x[i] - mean) * scale * gain[i] + bias[i];
}
