// Add up the parts of a split sum, always in the same order, and round each total once.
// Launch: blocks of 256 threads, enough of them along x for count / WIDTH.
// The rows of a block, if it has several, share out the parts.
#include <cuda_bf16.h>
#include "early.cuh"
#define T float
#define OUT float
#define LOADS 8  // that a thread has under way at once
#define WIDTH 4  // it must be 1 unless `total` starts on 16 bytes and `count` is a multiple of 4

template <class Element>
struct alignas(WIDTH * sizeof(Element) % 16 ? WIDTH * sizeof(Element) : 16) Run {
    Element at[WIDTH];
};

__global__ void __launch_bounds__(256, 4)
add_parts(const T* all, OUT* total, int count, int parts) {
    __shared__ Run<T> sums[256];
    int t = threadIdx.y * blockDim.x + threadIdx.x;
    int i = (blockIdx.x * blockDim.x + threadIdx.x) * WIDTH;
    Run<T> sum = {};
    let_next_kernel_start();
    wait_for_last_kernel();
    for (int first = threadIdx.y; first < parts && i < count; first += LOADS * blockDim.y) {
        Run<T> next[LOADS] = {};
        for (int n = 0, part = first; n < LOADS; ++n, part += blockDim.y) {
            if (part < parts) next[n] = *(const Run<T>*)&all[(size_t)part * count + i];
        }
        for (int n = 0; n < LOADS; ++n) {
            for (int w = 0; w < WIDTH; ++w) sum.at[w] += next[n].at[w];
        }
    }
    sums[t] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && i < count) {
        for (int other = t + blockDim.x; other < 256; other += blockDim.x) {
            for (int w = 0; w < WIDTH; ++w) sum.at[w] += sums[other].at[w];
        }
        Run<OUT> rounded;
        for (int w = 0; w < WIDTH; ++w) rounded.at[w] = sum.at[w];
        *(Run<OUT>*)&total[i] = rounded;
    }
}
