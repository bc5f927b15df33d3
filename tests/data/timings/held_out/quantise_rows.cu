// A warp scales a row of halves by its largest, and rounds it to bytes.
#include <cuda_fp16.h>
struct alignas(8) Four { half at[4]; };

__global__ void quantise_rows(const Four* x, char4* q, float* scales, int N) {
    int lane = threadIdx.x % 32, row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    x += (size_t)row * N / 4, q += (size_t)row * N / 4;
    float most = 1e-9f;
    for (int i = lane; i < N / 4; i += 32) {
        Four v = x[i];
        for (half each : v.at) most = fmaxf(most, fabsf(__half2float(each)));
    }
    for (int step = 16; step > 0; step /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, step));
    float scale = 127 / most;
    for (int i = lane; i < N / 4; i += 32) {
        Four v = x[i];
        auto byte = [&](int e) { return (signed char)__float2int_rn(__half2float(v.at[e]) * scale); };
        q[i] = {byte(0), byte(1), byte(2), byte(3)};
    }
    if (lane == 0) scales[row] = most / 127;
}
