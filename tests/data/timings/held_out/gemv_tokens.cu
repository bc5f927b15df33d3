// A few tokens through a layer of halves at once, with a warp for each row.
#include <cuda_fp16.h>
#define TOKENS 4
struct alignas(16) Pairs { half2 at[4]; };

__global__ void gemv_tokens(const Pairs* W, const Pairs* x, float* y, int N) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    float sums[TOKENS] = {};
    for (int i = threadIdx.x; i < N / 8; i += 32) {
        Pairs w = W[(size_t)row * (N / 8) + i];
        for (int t = 0; t < TOKENS; ++t) {
            Pairs v = x[t * (N / 8) + i];
            for (int j = 0; j < 4; ++j) {
                float2 a = __half22float2(w.at[j]), b = __half22float2(v.at[j]);
                sums[t] += a.x * b.x + a.y * b.y;
            }
        }
    }
    for (int t = 0; t < TOKENS; ++t) {
        for (int step = 16; step > 0; step /= 2) sums[t] += __shfl_down_sync(~0u, sums[t], step);
        if (threadIdx.x == 0) y[row * TOKENS + t] = sums[t];
    }
}
