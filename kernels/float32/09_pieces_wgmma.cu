// The same product by wgmma. While one warpgroup adds up its sums, the other multiplies. For sm_90.
// Launch: after cut_pieces, any number of blocks of THREADS threads with SHARED_BYTES.
// Boxes are swizzled, and 64 x 64.
#define T half
#define BM 128
#define BN 128
#define STAGES 3
#define BAND 16  // rows of tiles that are numbered together, for the L2 cache's sake
#define A_TRANSPOSED 0
#define B_TRANSPOSED 0
#include "any_width.cuh"
#include "unscale.cuh"

constexpr int WARPS = BM / 16, THREADS = 32 * WARPS + 32;  // consumers, and the producer
struct Tiles { Box a[2][BM / 64], b[2][BN / 64]; };  // high and low
struct Shared {
    Tiles ring[STAGES];
    Barrier full[STAGES], empty[STAGES];
};
constexpr int SHARED_BYTES = sizeof(Shared) + 1024;

__global__ void __launch_bounds__(THREADS, 1)
pieces_wgmma(const __grid_constant__ TensorMap high_a, const __grid_constant__ TensorMap low_a,
             const __grid_constant__ TensorMap high_b, const __grid_constant__ TensorMap low_b,
             float* C, const int* powers, const Verdict* verdict, int M, int N, int K) {
    Shared& shared = shared_memory<Shared>();
    unsigned t = threadIdx.x, down = (M - 1) / BM + 1, across = (N - 1) / BN + 1, step = 0;
    int warp = __shfl_sync(0xffffffff, t / 32, 0);  // so the compiler knows that the lanes agree
    if (t < STAGES) shared.full[t].init(1), shared.empty[t].init(WARPS);
    __syncthreads();
    wait_for_last_kernel();
    if (verdict->is_ruled_out) return;

    if (warp == WARPS) {  // the producer
        if (t != 32 * WARPS) return;
        for (unsigned tile = blockIdx.x; tile < down * across; tile += gridDim.x) {
            auto [top, left, _] = corner_of(tile, down, across);
            for (int k = 0; k < K; k += 64, ++step) {
                auto& [a, b] = shared.ring[step % STAGES];
                Barrier& full = shared.full[step % STAGES];
                shared.empty[step % STAGES].wait(step / STAGES - 1);
                full.arrive_and_expect(sizeof(Tiles));
                load_boxes<!A_TRANSPOSED>(a[0], high_a, top, k, full);
                load_boxes<!A_TRANSPOSED>(a[1], low_a, top, k, full);
                load_boxes<B_TRANSPOSED>(b[0], high_b, left, k, full);
                load_boxes<B_TRANSPOSED>(b[1], low_b, left, k, full);
            }
        }
        return;
    }

    for (unsigned tile = blockIdx.x; tile < down * across; tile += gridDim.x) {
        float total[BN / 2] = {};
        for (int k = 0; k < K; k += 64, ++step) {
            auto& [a, b] = shared.ring[step % STAGES];
            float sum[BN / 2] = {};
            shared.full[step % STAGES].wait(step / STAGES);
            start_product<!A_TRANSPOSED, B_TRANSPOSED>(sum, a[1][warp / 4], b[0][0]);
            start_product<!A_TRANSPOSED, B_TRANSPOSED>(sum, a[0][warp / 4], b[1][0]);
            start_product<!A_TRANSPOSED, B_TRANSPOSED>(sum, a[0][warp / 4], b[0][0]);
            wait_for_products<0>(sum);
            if (t % 32 == 0) shared.empty[step % STAGES].arrive();
            #pragma unroll
            for (int i = 0; i < BN / 2; ++i) total[i] += sum[i];
        }
        auto [top, left, _] = corner_of(tile, down, across);
        store_unscaled(total, C, powers, M, N, top + 16 * warp, left);
    }
}
