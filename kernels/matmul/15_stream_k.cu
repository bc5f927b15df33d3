// The tiles from `skip` on are laid end to end, and the blocks take equal shares of their phases.
// Launch stream_k: blocks of THREADS threads, one for each share of the `total` phases.
// The workspace, `spare`, has room for a tile from each. Then launch add_shares: 256 threads a
// block, in a grid of those tiles by BM * BN / WIDTH / 256.
#define T float
#define BM 128
#define BN 128
#define BK 8
#define TM 16
#define TN 8
#define WIDTH 4  // it must be 1 unless every row starts on 16 bytes
#define BY_COLUMNS 0
#define UNROLL 1
#include "pipeline.cuh"
static_assert(BM * BN % 1024 == 0, "the blocks of add_shares must fill a tile");

__global__ void __launch_bounds__(THREADS, 2)
stream_k(const T* A, const T* B, T* C, int M, int N, int K,
         T* spare, int skip, int share, int total) {
    int phases = (K - 1) / BK + 1, begin = blockIdx.x * share, end = min(begin + share, total);
    while (begin < end) {  // a share may end one tile and begin the next
        auto [top, left] = corner_of(skip + begin / phases, M, N);
        int first = begin % phases, count = min(end - begin, phases - first);
        T sum[TM][TN] = {};
        multiply_tile(sum, A, B, M, N, K, top, left, K - (phases - first) * BK, count);
        // The block that begins a tile writes to C. Any other leaves its part to be added later.
        T* to = first > 0 ? spare + (size_t)blockIdx.x * BM * BN : C + (size_t)top * N + left;
        store_tile(sum, to, M - top, N - left, first > 0 ? BN : N);
        begin += count;
        __syncthreads();  // the next tile uses the same shared memory
    }
}

__global__ void add_shares(T* C, int M, int N, int K, const T* spare, int skip, int share) {
    int phases = (K - 1) / BK + 1, begin = blockIdx.x * phases, end = begin + phases;
    int slot = (blockIdx.y * 256 + threadIdx.x) * WIDTH;
    auto [top, left] = corner_of(skip + blockIdx.x, M, N);
    int row = top + slot / BN, col = left + slot % BN;
    if (row < M && col < N) {
        auto* c = (Run<WIDTH>*)&C[(size_t)row * N + col];
        Run<WIDTH> sum = *c;
        for (int s = begin / share + 1; s * share < end; ++s) {  // shares that begin in this tile
            auto part = *(const Run<WIDTH>*)&spare[(size_t)s * BM * BN + slot];
            for (int w = 0; w < WIDTH; ++w) sum.at[w] += part.at[w];
        }
        *c = sum;
    }
}
