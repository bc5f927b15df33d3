// Tiles go straight to shared memory with cp.async, into a ring of STAGES. For sm_80 and later.
// Launch: blocks of THREADS threads in a 1-D grid, one for each BM x BN tile of C, with
// SHARED_BYTES. Every row of A and B starts on 16 bytes, so a ragged one is padded with zeros.
#define T half
#define OUT half
#define BM 128
#define BN 128
#define BK 32
#define WM 64
#define WN 64
#define STAGES 4
#define BLOCKS 2
#define SWIZZLE 1
#define LAYOUT_A PLAIN
#define LAYOUT_B PLAIN
#include "mma.cuh"
using FromA = OperandA<LAYOUT_A, PIECE>;
using FromB = OperandB<LAYOUT_B, PIECE>;
struct Tiles { Tile<FromA> a; Tile<FromB> b; };
constexpr int SHARED_BYTES = STAGES * sizeof(Tiles), STEPS = BK / STEP;
static_assert(STAGES >= 2, "a ring needs a stage to read and a stage to fill");

// Start to copy this thread's pieces of the coming tile. A copy that reads no bytes writes zeros.
template <class From>
__device__ void copy(Tile<From>& tile, From& from) {
    #pragma unroll
    for (int i = 0; i < From::RUNS && From::has_runs(); ++i) {
        unsigned to = __cvta_generic_to_shared(tile.at(From::row(i), From::col(i)));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     ::"r"(to), "l"(from.address(i)), "r"(16 * from.is_inside(i)));
    }
    from.advance();
}

// Wait until only the newest PENDING groups of this thread's copies are still under way.
template <int PENDING>
__device__ void wait() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

__global__ void __launch_bounds__(THREADS, BLOCKS)
mma_stages(const T* A, const T* B, OUT* C, int M, int N, int K) {
    extern __shared__ Tiles ring[];
    Share share = share_of(M, N, K);
    FromA from_a(A, M, K, share.top, share);
    FromB from_b(B, N, K, share.left, share);
    auto fetch = [&](int stage) {  // one phase's copies make one group
        copy(ring[stage].a, from_a), copy(ring[stage].b, from_b);
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
    for (int stage = 0; stage < STAGES - 1; ++stage) fetch(stage);
    wait<STAGES - 2>();
    __syncthreads();

    Warp warp;
    warp.read(0, ring[0], 0);
    unsigned stage = 0, spare = STAGES - 1;
    for (int start = share.begin; start < share.end; start += BK) {
        #pragma unroll
        for (int step = 0; step < STEPS - 1; ++step) {
            warp.read((step + 1) % 2, ring[stage], (step + 1) * STEP);
            warp.multiply(step % 2);
            if (step == 0) fetch(spare);
        }
        wait<STAGES - 2>();  // our own copies for the next phase have landed,
        __syncthreads();     // and now everyone's have, and everyone has read this stage
        spare = stage, stage = (stage + 1) % STAGES;
        warp.read(0, ring[stage], 0);
        warp.multiply(1);  // the last products hide the wait for those fragments
    }
    wait<0>();  // for the zeros beyond the last phase
    warp.store(result_of(C, M, N), M, N, share.top, share.left);
}
