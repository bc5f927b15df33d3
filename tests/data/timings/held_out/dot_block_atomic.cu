__global__ void dot_block_atomic(const float* a, const float* b, float* result, int n) {
    __shared__ float cache[256];
    float temp = 0;
    int tid = threadIdx.x + blockIdx.x * blockDim.x;
    while (tid < n) {
        temp += a[tid] * b[tid];
        tid += blockDim.x * gridDim.x;
    }
    cache[threadIdx.x] = temp;
    __syncthreads();
    for (int i = 128; i != 0; i /= 2) {
        if (threadIdx.x < i) cache[threadIdx.x] += cache[threadIdx.x + i];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(result, cache[0]);
}
