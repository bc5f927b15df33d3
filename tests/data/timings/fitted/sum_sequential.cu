__global__ void sum_sequential(const float* in, float* out, int n) {
    extern __shared__ float cache[];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    cache[t] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int stride = blockDim.x >> 1; stride > 0; stride >>= 1) {
        if (t < stride) cache[t] += cache[t + stride];
        __syncthreads();
    }
    if (t == 0) out[blockIdx.x] = cache[0];
}
