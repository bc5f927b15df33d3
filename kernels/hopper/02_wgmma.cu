// Two warpgroups multiply straight from shared memory, with no fragments of A or B. For sm_90.
// Launch: blocks of 256 threads, one for each 128 x 256 tile of C, with 100,352 shared bytes.
// Boxes are 64 x 64 and swizzled. K and N are multiples of 8.
#include "hopper.cuh"

struct Tiles { Box a[2], b[4]; };  // 128 x 64 of A, and 64 x 256 of B
struct Shared { Tiles tiles[2]; Barrier full[2]; };

__global__ void __launch_bounds__(256, 1)
wgmma(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, half* C,
      int M, int N, int K) {
    auto& [tiles, full] = shared_memory<Shared>();
    int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 256;
    if (t == 0) full[0].init(1), full[1].init(1);

    float sum[128] = {};
    for (int phase = -1; phase * 64 < K; ++phase) {
        __syncthreads();  // everyone has finished with the side that is about to be filled
        int next = phase + 1;
        if (t == 0 && next * 64 < K) {
            auto& [a, b] = tiles[next % 2];
            int k = next * 64;
            full[next % 2].arrive_and_expect(sizeof(Tiles));
            for (int i = 0; i < 2; ++i) tma_load(&a[i], A, top + 64 * i, k, full[next % 2]);
            for (int j = 0; j < 4; ++j) tma_load(&b[j], B, k, left + 64 * j, full[next % 2]);
        }
        if (phase < 0) continue;

        full[phase % 2].wait(phase / 2);
        wgmma_start(sum, tiles[phase % 2].a[t / 128], tiles[phase % 2].b);
        wgmma_wait<0>(sum);
    }
    store_sums(sum, C, M, N, top + t / 32 * 16, left);
}
