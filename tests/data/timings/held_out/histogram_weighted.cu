__global__ void histogram_weighted(const unsigned char* keys, const float* weights, float* bins, int n) {
    __shared__ float mine[128];
    if (threadIdx.x < 128) mine[threadIdx.x] = 0;
    __syncthreads();
    int stride = blockDim.x * gridDim.x;
    for (int i = threadIdx.x + blockIdx.x * blockDim.x; i < n; i += stride) atomicAdd(mine + keys[i], weights[i]);
    __syncthreads();
    if (threadIdx.x < 128) atomicAdd(bins + threadIdx.x, mine[threadIdx.x]);
}
