// Read A and B once, and sum up each row of A and each column of B, so that they can be judged.
// Launch: blocks of 256 threads, in a grid of the groups of 32 lines, A's and then B's, by the
// spans of K. `surveys` has a row of M + N for each span.
#define A_TRANSPOSED 0
#define B_TRANSPOSED 0
#include "lines.cuh"

// Eight threads share a line. Neighbouring threads read neighbouring addresses, either way.
template <bool K_ALONG>
__device__ void survey_lines(const float* all, Survey* surveys, int lines, int K, int first) {
    __shared__ Survey shares[8][32];
    int t = threadIdx.x, ours = K_ALONG ? t / 8 : t % 32, share = K_ALONG ? t % 8 : t / 32;
    int line = first + ours, begin = blockIdx.y * SPAN, end = min(begin + SPAN, K);
    Survey sum = {0, 0, 0, 255};
    for (int start = begin + 4 * share; start < end && line < lines; start += 128) {
        unsigned magnitudes[16];
        #pragma unroll
        for (int i = 0; i < 16; ++i) {
            int k = start + i / 4 * 32 + i % 4;
            size_t index = K_ALONG ? (size_t)line * K + k : (size_t)k * lines + line;
            magnitudes[i] = k < end ? __float_as_uint(all[index]) : 0;
        }
        #pragma unroll
        for (unsigned bits : magnitudes) {
            bits &= 0x7fffffff;
            sum.largest = max(sum.largest, bits);
            sum.logs += bits >> 16;  // the exponent, and the first 7 bits of the fraction
            int lowest = (bits >> 23) + __ffs(bits | 1 << 23) - 24;
            if (bits) sum.count += 1, sum.finest = min(sum.finest, lowest);
        }
    }
    shares[share][ours] = sum;
    __syncthreads();
    if (t >= 32 || first + t >= lines) return;
    sum = shares[0][t];
    for (int other = 1; other < 8; ++other) {
        Survey more = shares[other][t];
        sum = {max(sum.largest, more.largest), sum.count + more.count, sum.logs + more.logs,
               min(sum.finest, more.finest)};
    }
    surveys[first + t] = sum;
}

__global__ void __launch_bounds__(256, 4)
survey(const float* A, const float* B, Survey* surveys, Verdict* verdict, int M, int N, int K) {
    let_next_kernel_start();
    if (blockIdx.x + blockIdx.y + threadIdx.x == 0) *verdict = {};
    int first = 32 * blockIdx.x, of_a = (M + 31) / 32 * 32;
    surveys += (size_t)blockIdx.y * (M + N);
    if (first < of_a) survey_lines<!A_TRANSPOSED>(A, surveys, M, K, first);
    else survey_lines<B_TRANSPOSED>(B, surveys + M, N, K, first - of_a);
}
