// One warp only fetches and eight only multiply. A ring of tiles lies between them. For sm_90.
// Launch: blocks of 288 threads, one for each 128 x 256 tile of C, with 198,656 shared bytes.
// Boxes are 64 x 64 and swizzled. K and N are multiples of 8.
#include "hopper.cuh"
#define STAGES 4

struct Tiles { Box a[2], b[4]; };
struct Shared { Tiles tiles[STAGES]; Barrier full[STAGES], empty[STAGES]; };

__global__ void __launch_bounds__(288, 1)
producer_consumer(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, half* C,
                  int M, int N, int K) {
    auto& [tiles, full, empty] = shared_memory<Shared>();
    int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 256;
    if (t < STAGES) full[t].init(1), empty[t].init(8);  // one producer, eight consumers
    __syncthreads();

    if (t == 256) {  // the producer
        for (int phase = 0; phase * 64 < K; ++phase) {
            int s = phase % STAGES, k = phase * 64;
            empty[s].wait(phase / STAGES - 1);  // the consumers have used what was here
            full[s].arrive_and_expect(sizeof(Tiles));
            for (int i = 0; i < 2; ++i) tma_load(&tiles[s].a[i], A, top + 64 * i, k, full[s]);
            for (int j = 0; j < 4; ++j) tma_load(&tiles[s].b[j], B, k, left + 64 * j, full[s]);
        }
    } else if (t < 256) {  // the consumers
        float sum[128] = {};
        for (int phase = 0; phase * 64 < K; ++phase) {
            int s = phase % STAGES;
            full[s].wait(phase / STAGES);
            wgmma_start(sum, tiles[s].a[t / 128], tiles[s].b);
            wgmma_wait<1>(sum);  // this product runs on; the one before it has finished
            if (phase > 0 && t % 32 == 0) empty[(phase - 1) % STAGES].arrive();
        }
        wgmma_wait<0>(sum);
        store_sums(sum, C, M, N, top + t / 32 * 16, left);
    }
}
