__global__ void scan_doubling(const float* in, float* out, int n) {
    __shared__ float xy[1024];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    xy[threadIdx.x] = i < n ? in[i] : 0;
    for (unsigned stride = 1; stride < blockDim.x; stride *= 2) {
        __syncthreads();
        float before = threadIdx.x >= stride ? xy[threadIdx.x - stride] : 0;
        __syncthreads();
        xy[threadIdx.x] += before;
    }
    if (i < n) out[i] = xy[threadIdx.x];
}
