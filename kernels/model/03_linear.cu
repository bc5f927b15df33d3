// y = W @ x + bias with float16 weights, and then GELU, or the addition of `rest`, if asked for.
// Launch: blocks of 32 x any number of rows, a 1-D grid of them to cover M. 8 must divide N.
#include <cuda_fp16.h>
struct alignas(16) Halves { half at[8]; };
struct alignas(16) Floats { float at[8]; };

__global__ void linear(const half* W, const float* bias, const float* x, const float* rest,
                       float* y, int M, int N, bool has_gelu) {
    int lane = threadIdx.x, row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= M) return;

    float sum = 0;
    for (int col = 8 * lane; col < N; col += 8 * 32) {
        Halves w = *(const Halves*)&W[(size_t)row * N + col];
        Floats v = *(const Floats*)&x[col];
        for (int i = 0; i < 8; ++i) sum += __half2float(w.at[i]) * v.at[i];
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (lane == 0) {
        sum += bias[row];
        if (has_gelu) sum *= 0.5f + 0.5f * tanhf(0.79788456f * (sum + 0.044715f * sum * sum * sum));
        y[row] = rest ? rest[row] + sum : sum;
    }
}
