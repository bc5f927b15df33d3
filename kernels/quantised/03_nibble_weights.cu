// y = W @ x, with 4-bit weights and an 8-bit x, multiplied as integers by dp4a.
// In each group of 128 columns, a weight is scale * q + low, and an element of x is x_scale * p.
// Launch: blocks of 32 x any number of warps, with ROWS rows for each warp. 128 must divide N.
#include <cuda_fp16.h>
#define ROWS 4
struct alignas(16) Words { int at[4]; };

__global__ void nibble_weights(const Words* __restrict__ Q, const half2* __restrict__ ranges,
                               const Words* __restrict__ p, const float* __restrict__ x_scales,
                               float* y, int M, int N) {
    int lane = threadIdx.x, top = (blockIdx.x * blockDim.y + threadIdx.y) * ROWS;
    int pieces = N / 32;  // a piece is 16 bytes of Q: 32 weights, or a quarter of a group
    float sum[ROWS] = {};

    #pragma unroll 2
    for (int piece = lane; piece < pieces; piece += 32) {
        // Ask for all the rows before using any, so that their loads are in flight together.
        Words q[ROWS];
        half2 range[ROWS];
        for (int r = 0; r < ROWS; ++r) {
            size_t place = (size_t)min(top + r, M - 1) * pieces + piece;
            q[r] = Q[place], range[r] = ranges[place / 4];
        }
        Words xs[2] = {p[2 * piece], p[2 * piece + 1]};  // these serve all the rows
        float x_scale = x_scales[piece / 4];
        int total = 0;
        for (int i = 0; i < 8; ++i) total = __dp4a(0x01010101, xs[i / 4].at[i % 4], total);

        for (int r = 0; r < ROWS; ++r) {
            int dot = 0;
            for (int i = 0; i < 4; ++i) {  // a word has 4 weights in its low nibbles, then 4 more
                dot = __dp4a(q[r].at[i] & 0x0f0f0f0f, xs[i / 2].at[i % 2 * 2], dot);
                dot = __dp4a(q[r].at[i] >> 4 & 0x0f0f0f0f, xs[i / 2].at[i % 2 * 2 + 1], dot);
            }
            sum[r] += x_scale * (__low2float(range[r]) * dot + __high2float(range[r]) * total);
        }
    }
    for (int r = 0; r < ROWS; ++r) {
        for (int step = 16; step > 0; step /= 2) {
            sum[r] += __shfl_down_sync(0xffffffff, sum[r], step);
        }
        if (lane == 0 && top + r < M) y[top + r] = sum[r];
    }
}
