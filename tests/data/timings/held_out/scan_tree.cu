__global__ void scan_tree(const float* in, float* out, int n) {
    extern __shared__ float t[];
    int size = 2 * blockDim.x, first = blockIdx.x * size, me = threadIdx.x;
    t[me] = in[first + me];
    t[me + blockDim.x] = in[first + me + blockDim.x];
    for (int stride = 1; stride < size; stride *= 2) {
        __syncthreads();
        int i = (me + 1) * 2 * stride - 1;
        if (i < size) t[i] += t[i - stride];
    }
    for (int stride = size / 4; stride > 0; stride /= 2) {
        __syncthreads();
        int i = (me + 1) * 2 * stride - 1;
        if (i + stride < size) t[i + stride] += t[i];
    }
    __syncthreads();
    out[first + me] = t[me];
    out[first + me + blockDim.x] = t[me + blockDim.x];
}
