// A block for each row. One pass finds the maximum and the total together, and another writes.
__global__ void softmax_online(const float* x, float* y, int N) {
    __shared__ float mosts[32], totals[32];
    x += (size_t)blockIdx.x * N, y += (size_t)blockIdx.x * N;
    float most = -1e30f, total = 0;
    auto join = [&](float other, float others) {
        float best = fmaxf(most, other);
        total = total * __expf(most - best) + others * __expf(other - best), most = best;
    };
    for (int i = threadIdx.x; i < N; i += blockDim.x) join(x[i], 1);
    for (int step = 16; step > 0; step /= 2)
        join(__shfl_xor_sync(~0u, most, step), __shfl_xor_sync(~0u, total, step));
    if (threadIdx.x % 32 == 0) mosts[threadIdx.x / 32] = most, totals[threadIdx.x / 32] = total;
    __syncthreads();
    most = -1e30f, total = 0;
    for (int w = 0; w < blockDim.x / 32; ++w) join(mosts[w], totals[w]);
    for (int i = threadIdx.x; i < N; i += blockDim.x) y[i] = __expf(x[i] - most) / total;
}
