__global__ void softmax_warp(const float* in, float* out, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x & 31;
    if (row >= rows) return;
    in += (size_t)row * cols;
    out += (size_t)row * cols;
    float top = -1e30f, sum = 0.0f;
    for (int j = lane; j < cols; j += 32) {
        float v = in[j], higher = fmaxf(top, v);
        sum = sum * __expf(top - higher) + __expf(v - higher);
        top = higher;
    }
    float all = top;
    for (int m = 16; m; m /= 2) all = fmaxf(all, __shfl_xor_sync(~0u, all, m));
    sum *= __expf(top - all);
    for (int m = 16; m; m /= 2) sum += __shfl_xor_sync(~0u, sum, m);
    for (int j = lane; j < cols; j += 32) out[j] = __expf(in[j] - all) / sum;
}
