// If the data allows it, scale each line, and split each float into a high and a low half.
// Launch: blocks of 64 x 4 threads, one for each 16 x 256 tile of A as it is stored, and then of B.
// The pieces lie as their matrix does, in rows that are padded with zeros to a multiple of 64.
#define A_TRANSPOSED 0
#define B_TRANSPOSED 0
#include <cuda_fp16.h>
#include "lines.cuh"

// Whether every sum of the split product will be at least as right as float32 would make it.
__device__ bool may_split(const int* a, const int* b, int K) {
    // Near the ends of float32's range, the order of the terms decides what overflows.
    int high = a[HIGH] + b[HIGH] - 2 * 127, low_a = 128 - a[LOW], low_b = 128 - b[LOW];
    if (max(a[HIGH], b[HIGH]) == 255 || high > 96) return false;
    if (min(low_a, low_b) < -100 || low_a + low_b < -96) return false;

    if (a[WIDTH] + b[WIDTH] + 32 - __clz(K - 1) < 24) return true;  // no sum needs rounding at all
    if (2 * 255 - a[COARSE] - b[COARSE] <= 26) return false;  // float32 might be exact, and we not

    // The pieces keep 22 bits of a term, and float32 keeps 24 but rounds after each. So we need
    // many terms. Small numbers lose more, so the terms must also add up to twice the product of
    // the two largest. Their geometric mean, which the depths give, puts a floor under that sum.
    int terms = K - a[ZEROS] - b[ZEROS];
    return terms >= 256 && (float(a[DEPTH]) + b[DEPTH]) / terms + 1 <= __log2f(terms);
}

__device__ inline int tiles_of(int rows, int cols) {
    return (rows + 15) / 16 * ((cols + 255) / 256);
}

template <bool K_ALONG>
__device__ void cut(const float* __restrict__ from, half* highs, half* lows, const int* powers,
                    int lines, int K, int tile) {
    struct alignas(8) Four { half at[4]; };
    int rows = K_ALONG ? lines : K, cols = K_ALONG ? K : lines, pitch = (cols + 63) / 64 * 64;
    int across = (cols + 255) / 256;
    int top = tile / across * 16 + threadIdx.y, left = tile % across * 256 + 4 * threadIdx.x;
    float scaled[4][4] = {};
    #pragma unroll
    for (int i = 0; i < 16; ++i) {
        int row = min(top + i / 4 * 4, rows - 1), col = min(left + i % 4, cols - 1);
        float value = from[(size_t)row * cols + col] * two_to_the(-powers[K_ALONG ? row : col]);
        if (left + i % 4 < cols) scaled[i / 4][i % 4] = value;
    }
    #pragma unroll
    for (int i = 0; i < 4; ++i) {
        Four high, low;
        for (int j = 0; j < 4; ++j) {
            high.at[j] = scaled[i][j];
            low.at[j] = scaled[i][j] - float(high.at[j]);
        }
        size_t row = top + 4 * i;
        if (row < rows && left < pitch) {
            *(Four*)&highs[row * pitch + left] = high;
            *(Four*)&lows[row * pitch + left] = low;
        }
    }
}

__global__ void __launch_bounds__(256, 4)
cut_pieces(const float* A, const float* B, half* high_a, half* low_a, half* high_b, half* low_b,
           const int* powers, Verdict* verdict, int M, int N, int K) {
    wait_for_last_kernel();
    if (!may_split(verdict->worst[0], verdict->worst[1], K)) {
        if (blockIdx.x + threadIdx.x + threadIdx.y == 0) verdict->is_ruled_out = 1;
        return;
    }
    int tile = gridDim.x - 1 - blockIdx.x;  // backwards, since L2 still has what was surveyed last
    int of_a = A_TRANSPOSED ? tiles_of(K, M) : tiles_of(M, K);
    if (tile < of_a) cut<!A_TRANSPOSED>(A, high_a, low_a, powers, M, K, tile);
    else cut<B_TRANSPOSED>(B, high_b, low_b, powers + M, N, K, tile - of_a);
}
