// A float32 product from its inputs' pieces, by mma.sync. Sums leave the tensor cores every phase.
// Launch: after cut_pieces, blocks of THREADS threads with SHARED_BYTES, one for each tile of C.
#define T half
#define BM 128
#define BN 128
#define BK 32
#define WM 64
#define WN 32
#define SWIZZLE 1
#define A_TRANSPOSED 0
#define B_TRANSPOSED 0
#include "mma.cuh"
#include "unscale.cuh"
using FromA = OperandA<A_TRANSPOSED, 8>;
using FromB = OperandB<B_TRANSPOSED, 8>;
struct Tiles { Tile<FromA> a[2]; Tile<FromB> b[2]; };  // high and low
constexpr int SHARED_BYTES = 2 * sizeof(Tiles), STEPS = BK / STEP;

// One plane of pieces, on its way to shared memory through registers.
template <class From>
struct Plane {
    From from;
    typename From::Piece next[From::RUNS];

    __device__ Plane(const half* all, int side, int K, int corner, Share share)
        : from(all, From::ALONG ? side : (side + 63) / 64 * 64,
               From::ALONG ? (K + 63) / 64 * 64 : K, corner, share) {
        from.fetch(next);
    }
    __device__ void pass_to(Tile<From>& tile) {
        #pragma unroll
        for (int i = 0; i < From::RUNS; ++i) {
            *(typename From::Piece*)tile.at(From::row(i), From::col(i)) = next[i];
        }
        from.fetch(next);
    }
};

template <bool OF_B, class From>
__device__ void load_both(Fragment<half> (&to)[2][STEPS], Tile<From> (&tiles)[2], unsigned first) {
    #pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        for (int p = 0; p < 2; ++p) load<OF_B>(to[p][step], tiles[p], first, step * STEP);
    }
}

__global__ void __launch_bounds__(THREADS, 1)
pieces_mma(const half* high_a, const half* low_a, const half* high_b, const half* low_b, float* C,
           const int* powers, const Verdict* verdict, int M, int N, int K) {
    extern __shared__ Tiles both[];
    wait_for_last_kernel();
    if (verdict->is_ruled_out) return;
    Share share = share_of(M, N, K);
    Plane<FromA> of_a[2] = {{high_a, M, K, share.top, share}, {low_a, M, K, share.top, share}};
    Plane<FromB> of_b[2] = {{high_b, N, K, share.left, share}, {low_b, N, K, share.left, share}};
    unsigned y = threadIdx.x / 32 / (BN / WN) * WM, x = threadIdx.x / 32 % (BN / WN) * WN;

    float sums[WM / 16][WN / 2] = {};
    for (int start = 0, side = 0; start < K; start += BK, side ^= 1) {
        Tiles& tiles = both[side];
        for (int p = 0; p < 2; ++p) of_a[p].pass_to(tiles.a[p]), of_b[p].pass_to(tiles.b[p]);
        __syncthreads();

        Fragment<half> a[2][STEPS], b[WN / 16][2][STEPS];
        #pragma unroll
        for (int j = 0; j < WN / 16; ++j) load_both<true>(b[j], tiles.b, x + 16 * j);
        #pragma unroll
        for (int i = 0; i < WM / 16; ++i) {
            load_both<false>(a, tiles.a, y + 16 * i);
            float part[WN / 2] = {};
            auto multiply = [&](int p, int q) {
                #pragma unroll
                for (int n = 0; n < STEPS * WN / 8; ++n) {
                    int step = n / (WN / 8), j = n % (WN / 8);
                    mma(&part[4 * j], a[p][step], &b[j / 2][q][step].at[j % 2 * 2]);
                }
            };
            multiply(1, 0), multiply(0, 1), multiply(0, 0);  // the small products first
            for (int n = 0; n < WN / 2; ++n) sums[i][n] += part[n];
        }
    }
    #pragma unroll
    for (int i = 0; i < WM / 16; ++i) {
        store_unscaled(sums[i], C, powers, M, N, share.top + y + 16 * i, share.left + x);
    }
}
