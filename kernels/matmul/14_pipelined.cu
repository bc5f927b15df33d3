// No guards in the main loop, and every load is issued well before its value is needed.
// Launch: blocks of THREADS threads in a 1-D grid, one for each BM x BN tile of C.
#define T float
#define BM 128
#define BN 128
#define BK 8
#define TM 8
#define TN 16
#define WIDTH 4       // elements to a load; it must be 1 unless every row starts on 16 bytes
#define BY_COLUMNS 0  // the order of a thread's products
#define UNROLL 1      // iterations of the loop over k that are written out together
#include "pipeline.cuh"

__global__ void __launch_bounds__(THREADS, 2)
pipelined(const T* A, const T* B, T* C, int M, int N, int K) {
    int phases = (K - 1) / BK + 1;
    auto [top, left] = corner_of(blockIdx.x, M, N);
    T sum[TM][TN] = {};
    multiply_tile(sum, A, B, M, N, K, top, left, K - phases * BK, phases);
    store_tile(sum, C + (size_t)top * N + left, M - top, N - left, N);
}
