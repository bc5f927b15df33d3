// The sum of x in stages: each thread, then each warp, then each block, and only then the grid.
// Launch: any number of 1-D blocks, made of whole warps. The total must start at zero.
__global__ void block_sum(const int* x, int* total, int n) {
    __shared__ int block_total;
    if (threadIdx.x == 0) block_total = 0;
    __syncthreads();

    int sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        sum += x[i];
    }
    for (int half = 16; half > 0; half /= 2) {
        sum += __shfl_down_sync(0xffffffff, sum, half);  // a lane with no element brings a zero
    }
    if (threadIdx.x % 32 == 0) atomicAdd(&block_total, sum);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(total, block_total);
}
