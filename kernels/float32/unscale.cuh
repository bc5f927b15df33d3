// The way out for the sums of a split product.
#pragma once
#include "lines.cuh"
#include "sums.cuh"

// Undo the scales of 16 rows of a warp's sums, which lie as `store_rows` says, and store them.
template <int COUNT>
__device__ void store_unscaled(float (&sums)[COUNT], float* C, const int* powers, int M, int N,
                               int top, int left) {
    int lane = threadIdx.x % 32;
    #pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        int row = top + lane / 4 + i / 2 % 2 * 8, col = left + i / 4 * 8 + lane % 4 * 2 + i % 2;
        sums[i] *= two_to_the(powers[min(row, M - 1)] + powers[M + min(col, N - 1)]);
    }
    store_rows(sums, C, M, N, top, left);
}
