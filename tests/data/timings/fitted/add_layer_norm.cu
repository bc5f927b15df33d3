// The residual is added, and a warp normalises the row, which it keeps in registers.
#include <cuda_fp16.h>
#define N 1024

__global__ void add_layer_norm(const half2* x, const half2* rest, const half2* gain, half2* y) {
    int lane = threadIdx.x % 32;
    size_t first = (size_t)(blockIdx.x * blockDim.x + threadIdx.x) / 32 * (N / 2) + lane;
    float2 v[N / 64];
    float sum = 0, squares = 0;
    #pragma unroll
    for (int i = 0; i < N / 64; ++i) {
        v[i] = __half22float2(x[first + 32 * i] + rest[first + 32 * i]);
        sum += v[i].x + v[i].y, squares += v[i].x * v[i].x + v[i].y * v[i].y;
    }
    for (int step = 16; step > 0; step /= 2)
        sum += __shfl_xor_sync(~0u, sum, step), squares += __shfl_xor_sync(~0u, squares, step);
    float mean = sum / N, scale = rsqrtf(squares / N - mean * mean + 1e-5f);
    #pragma unroll
    for (int i = 0; i < N / 64; ++i)
        y[first + 32 * i] = __floats2half2_rn((v[i].x - mean) * scale, (v[i].y - mean) * scale) * gain[lane + 32 * i];
}
