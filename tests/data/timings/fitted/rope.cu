// Rotary positions. A block has a token, and a thread turns pairs of columns. A head has 128.
#include <cuda_fp16.h>

__global__ void rope(const half2* x, half2* y, int N) {
    for (int i = threadIdx.x; i < N / 2; i += blockDim.x) {
        float sine, cosine;
        __sincosf(blockIdx.x * exp2f(i % 64 * -0.20762051f), &sine, &cosine);
        float2 v = __half22float2(x[(size_t)blockIdx.x * N / 2 + i]);
        y[(size_t)blockIdx.x * N / 2 + i] = __floats2half2_rn(v.x * cosine - v.y * sine, v.x * sine + v.y * cosine);
    }
}
