// Blocks stay for tile after tile, so the next loads overlap this tile's stores. For sm_90.
// They work in pairs, one above the other, and each fetches half of the pair's tiles of B.
// Launch: an even number of blocks of 288 threads, one a multiprocessor, with 231,424 shared bytes.
// Boxes are swizzled: 64 x 64 for A and B, and 16 x 64 for C. K and N are multiples of 8.
#include "hopper.cuh"
#define STAGES 4
#define BAND 8  // rows of tiles that are numbered together, for the L2 cache's sake

struct Tiles { Box a[2], b[4]; };
struct Shared { Tiles tiles[STAGES]; half out[8][2][16][64]; Barrier full[STAGES], empty[STAGES]; };

__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(288, 1)
persistent(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B,
           const __grid_constant__ TensorMap C, int M, int N, int K) {
    auto& [tiles, out, full, empty] = shared_memory<Shared>();
    int t = threadIdx.x, lane = t % 32, twin = blockIdx.x % 2;
    int warp = __shfl_sync(0xffffffff, t / 32, 0);  // so the compiler knows that the lanes agree
    if (t < STAGES) full[t].init(1), empty[t].init(16);  // our loads land in both blocks
    sync_cluster();

    int down = (M - 1) / 256 + 1, across = (N - 1) / 256 + 1, phases = (K - 1) / 64 + 1;
    unsigned step = 0;  // counts the phases of all our tiles, so the ring never stops turning
    for (int tile = blockIdx.x / 2; tile < down * across; tile += gridDim.x / 2) {
        int first = tile / across / BAND * BAND, inside = tile - first * across;
        int height = min(BAND, down - first);
        int top = (first + inside % height) * 256 + twin * 128, left = inside / height * 256;

        if (t == 256) {  // the producer
            for (int phase = 0; phase < phases; ++phase, ++step) {
                int s = step % STAGES, k = phase * 64;
                empty[s].wait(step / STAGES - 1);
                full[s].arrive_and_expect(sizeof(Tiles));
                for (int i = 0; i < 2; ++i) tma_load(&tiles[s].a[i], A, top + 64 * i, k, full[s]);
                for (int j = 2 * twin; j < 2 * twin + 2; ++j) {
                    tma_load_for_both(&tiles[s].b[j], B, k, left + 64 * j, full[s]);
                }
            }
        } else if (warp < 8) {  // the consumers
            float sum[128] = {};
            for (int phase = 0; phase < phases; ++phase, ++step) {
                int s = step % STAGES;
                full[s].wait(step / STAGES);
                wgmma_start(sum, tiles[s].a[warp / 4], tiles[s].b);
                wgmma_wait<1>(sum);
                if (phase > 0 && lane < 2) empty[(step - 1) % STAGES].arrive_in(lane);
            }
            wgmma_wait<0>(sum);
            if (lane < 2) empty[(step - 1) % STAGES].arrive_in(lane);

            #pragma unroll
            for (int j = 0; j < 4; ++j) {  // our 16 rows leave in four boxes, through two buffers
                auto& box = out[warp][j % 2];
                if (lane == 0) tma_store_wait<1>();
                __syncwarp();
                for (int i = 0; i < 32; i += 2) {
                    int row = row_of_sum(i), col = col_of_sum(i) ^ row % 8 * 8;  // the swizzle
                    int n = 32 * j + i;
                    *(half2*)&box[row][col] = __floats2half2_rn(sum[n], sum[n + 1]);
                }
                show_to_tma();
                __syncwarp();
                if (lane == 0) tma_store(C, top + warp * 16, left + 64 * j, box);
            }
        }
    }
    tma_store_wait<0>();  // our shared memory must outlast the stores that read it,
    sync_cluster();       // and the other block's arrivals at our barriers
}
