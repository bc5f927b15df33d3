// y = W @ x with 4-bit weights, which become halves by a trick of bits. Each 32 share a scale.
#include <cuda_fp16.h>
struct alignas(16) Words { unsigned at[4]; };
struct alignas(16) Pairs { half2 at[4]; };

__global__ void gemv_nibbles(const Words* Q, const half* scales, const Pairs* x, float* y, int N) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int i = threadIdx.x; i < N / 32; i += 32) {
        Words q = Q[(size_t)row * (N / 32) + i];
        half2 dot = __float2half2_rn(0);
        for (int w = 0; w < 4; ++w) {
            Pairs v = x[4 * i + w];
            for (int j = 0; j < 4; ++j) {
                unsigned bits = (q.at[w] >> 4 * j & 0x000f000f) | 0x64006400;
                dot = __hfma2(__hsub2(*(half2*)&bits, __float2half2_rn(1032.f)), v.at[j], dot);
            }
        }
        sum += __half2float(scales[(size_t)row * (N / 32) + i]) * (__low2float(dot) + __high2float(dot));
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x == 0) y[row] = sum;
}
