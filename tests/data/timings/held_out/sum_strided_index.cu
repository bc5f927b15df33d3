__global__ void sum_strided_index(const float* in, float* out, int n) {
    __shared__ float part[2048];
    int t = threadIdx.x, start = 2 * blockIdx.x * blockDim.x;
    part[t] = start + t < n ? in[start + t] : 0;
    part[blockDim.x + t] = start + blockDim.x + t < n ? in[start + blockDim.x + t] : 0;
    for (int s = 1; s <= blockDim.x; s *= 2) {
        __syncthreads();
        int index = 2 * s * t;
        if (index < 2 * blockDim.x) part[index] += part[index + s];
    }
    if (t == 0) out[blockIdx.x] = part[0];
}
