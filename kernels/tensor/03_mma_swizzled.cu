// The WMMA kernel again, with ldmatrix and mma.sync for its calls, and a swizzle for its padding.
// Launch: blocks of THREADS threads in a 1-D grid, one for each BM x BN tile of C.
#define T half
#define OUT half
#define BM 128
#define BN 128
#define BK 32
#define WM 64  // a warp's tile of C is WM x WN
#define WN 64
#define BLOCKS 2  // that we want to fit on a multiprocessor together
#define SWIZZLE 1
#define WIDTH_A 8  // elements to a load; it must be 1 unless every row starts on 16 bytes
#define WIDTH_B 8
#define LAYOUT_A PLAIN
#define LAYOUT_B PLAIN
#include "mma.cuh"
using FromA = OperandA<LAYOUT_A, WIDTH_A>;
using FromB = OperandB<LAYOUT_B, WIDTH_B>;

template <class From>
__device__ void stash(Tile<From>& tile, const typename From::Piece (&next)[From::RUNS]) {
    if (!From::has_runs()) return;
    #pragma unroll
    for (int i = 0; i < From::RUNS; ++i) {
        *(typename From::Piece*)tile.at(From::row(i), From::col(i)) = next[i];
    }
}

__global__ void __launch_bounds__(THREADS, BLOCKS)
mma_swizzled(const T* A, const T* B, OUT* C, int M, int N, int K) {
    __shared__ struct { Tile<FromA> a; Tile<FromB> b; } tiles[2];
    Share share = share_of(M, N, K);
    FromA from_a(A, M, K, share.top, share);
    FromB from_b(B, N, K, share.left, share);
    FromA::Piece next_a[FromA::RUNS];
    FromB::Piece next_b[FromB::RUNS];
    from_a.fetch(next_a), from_b.fetch(next_b);

    Warp warp;
    for (int start = share.begin, side = 0; start < share.end; start += BK, side ^= 1) {
        stash(tiles[side].a, next_a), stash(tiles[side].b, next_b);
        from_a.fetch(next_a), from_b.fetch(next_b);
        __syncthreads();

        #pragma unroll
        for (int k = 0; k < BK; k += STEP) warp.read(0, tiles[side], k), warp.multiply(0);
    }
    warp.store(result_of(C, M, N), M, N, share.top, share.left);
}
