// A block for each row of halves, eight to a load. The row is read twice.
#include <cuda_fp16.h>
struct alignas(16) Eight { half at[8]; };

__global__ void rms_norm(const Eight* x, const Eight* gain, Eight* y, int N) {
    __shared__ float parts[32];
    size_t first = (size_t)blockIdx.x * N / 8;
    float sum = 0;
    for (int i = threadIdx.x; i < N / 8; i += blockDim.x) {
        Eight v = x[first + i];
        for (half each : v.at) sum += __half2float(each) * __half2float(each);
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = threadIdx.x % 32 < blockDim.x / 32 ? parts[threadIdx.x % 32] : 0;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    float scale = rsqrtf(sum / N + 1e-5f);
    for (int i = threadIdx.x; i < N / 8; i += blockDim.x) {
        Eight v = x[first + i], g = gain[i];
        for (int e = 0; e < 8; ++e) v.at[e] = __float2half(__half2float(v.at[e]) * scale) * g.at[e];
        y[first + i] = v;
    }
}
