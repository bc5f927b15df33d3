// y = W @ x in halves, with a block for each row, and a pair to a load.
#include <cuda_fp16.h>

__global__ void gemv_half2(const half2* W, const half2* x, float* y, int N) {
    __shared__ float parts[32];
    float sum = 0;
    for (int i = threadIdx.x; i < N / 2; i += blockDim.x) {
        float2 w = __half22float2(W[(size_t)blockIdx.x * (N / 2) + i]), v = __half22float2(x[i]);
        sum += w.x * v.x + w.y * v.y;
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int w = 1; w < blockDim.x / 32; ++w) sum += parts[w];
    y[blockIdx.x] = sum;
}
