// From the surveys, choose each line's scale, and find each matrix's worst lines.
// Launch: blocks of 128 threads, in a grid that covers the greater of M and N, by 2.
// A line is to be divided by 2 to its `power`, which brings its largest number just under 2^15.
#include "lines.cuh"

__global__ void judge(const Survey* surveys, int* powers, Verdict* verdict, int M, int N, int K) {
    let_next_kernel_start();
    wait_for_last_kernel();
    int matrix = blockIdx.y, line = blockIdx.x * blockDim.x + threadIdx.x + matrix * M;
    int measures[MEASURES] = {};
    if (line < M + matrix * N) {
        unsigned largest = 0;
        int count = 0, finest = 255;
        long long logs = 0;
        #pragma unroll 8
        for (int span = 0; span * SPAN < K; ++span) {
            Survey some = surveys[(size_t)span * (M + N) + line];
            largest = max(largest, some.largest), finest = min(finest, some.finest);
            count += some.count, logs += some.logs;
        }
        int top = largest >> 23;
        powers[line] = count ? top - 127 - 14 : 0;
        if (count) {
            measures[HIGH] = top, measures[LOW] = 255 - top, measures[ZEROS] = K - count;
            measures[DEPTH] = ((long long)count * (largest >> 16) - logs) / 128;
            measures[WIDTH] = top - finest + 1;
            measures[COARSE] = 255 - (int(logs / (128.0f * count)) - finest);
        }
    }
    #pragma unroll
    for (int m = 0; m < MEASURES; ++m) {
        int worst = measures[m];
        for (int far = 16; far > 0; far /= 2) worst = max(worst, __shfl_xor_sync(~0u, worst, far));
        if (threadIdx.x % 32 == 0) atomicMax(&verdict->worst[matrix][m], worst);
    }
}
