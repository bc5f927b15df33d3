// The persistent kernel with its tile as a setting, so that a small product too has a tile for
// each multiprocessor. A finished tile waits in registers, and leaves during the next. For sm_90.
// Launch: blocks of THREADS threads with SHARED_BYTES, in a grid of any number by the parts of K.
// Boxes are swizzled: 64 x 64 for A and B, and 16 x 64 for C.
#define T half
#define OUT half
#define BM 128  // 64 or 128
#define BN 256  // 64, 128, 192 or 256
#define STAGES 4
#define BAND 16     // rows of tiles that are numbered together, for the L2 cache's sake
#define C_IS_MAP 1  // if not, C is a pointer, and its rows may be ragged
#define IS_PART 0   // if so, C is a pointer to floats, with a result for each part
#define A_TRANSPOSED 0
#define B_TRANSPOSED 0
#define A_STACKED 0  // a stack is one tall matrix. If k runs down it, K is a multiple of 64.
#define B_STACKED 0
#include "any_width.cuh"
#include "sums.cuh"

constexpr int WARPS = BM / 16, THREADS = 32 * WARPS + 128;  // consumers, and the producer's group
struct Tiles { Box a[BM / 64], b[BN / 64]; };
struct Shared {
    Tiles ring[STAGES];
    half out[WARPS][2][16][64];
    Barrier full[STAGES], empty[STAGES];
};
constexpr int SHARED_BYTES = sizeof(Shared) + 1024;
#if C_IS_MAP
#define RESULT const __grid_constant__ TensorMap
#else
#define RESULT OUT*
#endif

__global__ void __launch_bounds__(THREADS, 1)
any_tile(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B,
         RESULT C, int M, int N, int K, int stack) {
    Shared& shared = shared_memory<Shared>();
    unsigned t = threadIdx.x, lane = t % 32;
    int warp = __shfl_sync(0xffffffff, t / 32, 0);  // so the compiler knows that the lanes agree
    if (t == 32 * WARPS) prefetch(A), prefetch(B);
    if (t < STAGES) shared.full[t].init(1), shared.empty[t].init(WARPS);
    unsigned down = (M - 1) / BM + 1, across = (N - 1) / BN + 1, step = 0;
    unsigned tiles = stack * down * across;
    int length = ((K - 1u) / 64 / gridDim.y + 1) * 64, begin = blockIdx.y * length;
    int end = begin + min(length, K - begin);
    __builtin_assume(begin < end);  // or the compiler may make each wgmma wait for the last
    __syncthreads();

    if (warp >= WARPS) {  // the producer
        if (BM * BN > 128 * 128) give_up_registers<40>();
        if (t != 32 * WARPS) return;
        for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
            auto [top, left, matrix] = corner_of<A_STACKED || B_STACKED>(tile, down, across);
            int above_a = A_STACKED * matrix * (A_TRANSPOSED ? K : M);
            int above_b = B_STACKED * matrix * (B_TRANSPOSED ? N : K);
            wait_for_last_kernel();  // nothing else happens until the first loads land
            for (int k = begin; k < end; k += 64, ++step) {
                auto& [a, b] = shared.ring[step % STAGES];
                Barrier& full = shared.full[step % STAGES];
                shared.empty[step % STAGES].wait(step / STAGES - 1);
                full.arrive_and_expect(sizeof(Tiles));
                load_boxes<!A_TRANSPOSED>(a, A, top, k, full, above_a);
                load_boxes<B_TRANSPOSED>(b, B, left, k, full, above_b);
            }
        }
        let_next_kernel_start();
        shared.empty[(step - 1) % STAGES].wait((step - 1) / STAGES);  // it watches for a deadlock
        return;
    }

    if (BM * BN > 128 * 128) take_registers<232>();
    unsigned held[BN / 4], sent = BN / 64, turn = 0;  // the last tile, and its boxes that have left
    int3 corner = {};
    auto send = [&](int most) {  // some more of those boxes, through two buffers
        #pragma unroll
        for (int j = 0; j < BN / 64; ++j) {
            if (j != sent || most == 0) continue;
            auto& box = shared.out[warp][turn++ % 2];
            if (C_IS_MAP && lane == 0) tma_store_wait<1>();
            __syncwarp();
            for (int i = 0; i < 4; ++i) stash(&held[16 * j + 4 * i], box, 16 * i);
            store_box(C, M, N, corner.z, corner.x + 16 * warp, corner.y + 64 * j, box);
            ++sent, --most;
        }
    };
#if C_IS_MAP
    if (t == 0) prefetch(C);
#endif
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        int3 next = corner_of<A_STACKED || B_STACKED>(tile, down, across);
        float sum[BN / 2] = {};
        for (int k = begin; k < end; k += 64, ++step) {
            auto& [a, b] = shared.ring[step % STAGES];
            // Not `wait`: its trap would hold this branch to the registers that it began with.
            while (!shared.full[step % STAGES].has_ended(step / STAGES)) {}
            start_product<!A_TRANSPOSED, B_TRANSPOSED>(sum, a[warp / 4], b[0]);
            wait_for_products<1>(sum);
            if (k > begin && lane == 0) shared.empty[(step - 1) % STAGES].arrive();
            if (sent < BN / 64 && step % 4 == 0) send(1);  // spaced out, so that L2 keeps up
        }
        send(BN / 64);
        wait_for_products<0>(sum);
        if (lane == 0) shared.empty[(step - 1) % STAGES].arrive();
#if IS_PART
        auto* part = C + ((size_t)blockIdx.y * stack + next.z) * M * N;
        store_rows(sum, part, M, N, next.x + 16 * warp, next.y);
#else
        for (int i = 0; i < BN / 4; ++i) held[i] = rounded(sum[2 * i], sum[2 * i + 1]);
        sent = 0, corner = next;
#endif
    }
    send(BN / 64);
    tma_store_wait<0>();  // our shared memory must outlast the stores that read it
}
