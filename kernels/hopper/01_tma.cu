// The copy engine fetches the tiles, and the warps only multiply. For sm_90.
// Launch: blocks of 128 threads, one for each 128 x 128 tile of C, with 39,936 shared bytes.
// A's boxes are 128 x 40 and B's are 32 x 136. K and N are multiples of 8.
#include <mma.h>
#include "hopper.cuh"
using namespace nvcuda::wmma;

struct Tiles { half a[128][32 + 8], b[32][128 + 8]; };  // boxes 8 too wide give us our padding
struct Shared { Tiles tiles[2]; Barrier full[2]; };

__global__ void __launch_bounds__(128, 2)
tma(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, half* C,
    int M, int N, int K) {
    auto& [tiles, full] = shared_memory<Shared>();
    int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 128;
    int warp = t / 32, y = warp / 2 * 64, x = warp % 2 * 64;
    if (t == 0) full[0].init(1), full[1].init(1);

    fragment<accumulator, 16, 16, 16, float> sum[4][4];
    for (auto& row : sum) for (auto& each : row) fill_fragment(each, 0.0f);
    for (int phase = -1; phase * 32 < K; ++phase) {
        __syncthreads();  // everyone has finished with the side that is about to be filled
        int next = phase + 1;
        if (t == 0 && next * 32 < K) {  // one thread asks for both tiles, with no guards
            full[next % 2].arrive_and_expect(sizeof(Tiles));
            tma_load(tiles[next % 2].a, A, top, next * 32, full[next % 2]);
            tma_load(tiles[next % 2].b, B, next * 32, left, full[next % 2]);
        }
        if (phase < 0) continue;

        full[phase % 2].wait(phase / 2);
        auto& [tile_a, tile_b] = tiles[phase % 2];
        for (int k = 0; k < 32; k += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a[4];
            fragment<matrix_b, 16, 16, 16, half, row_major> b[4];
            for (int i = 0; i < 4; ++i) load_matrix_sync(a[i], &tile_a[y + 16 * i][k], 40);
            for (int j = 0; j < 4; ++j) load_matrix_sync(b[j], &tile_b[k][x + 16 * j], 136);
            for (int i = 0; i < 4; ++i) {
                for (int j = 0; j < 4; ++j) mma_sync(sum[i][j], a[i], b[j], sum[i][j]);
            }
        }
    }

    __shared__ __align__(32) float sums[4][16][16];
    #pragma unroll
    for (int i = 0; i < 4; ++i) {
        #pragma unroll
        for (int j = 0; j < 4; ++j) {
            store_matrix_sync(&sums[warp][0][0], sum[i][j], 16, mem_row_major);
            __syncwarp();
            for (int turn = 0; turn < 8; ++turn) {
                int m = 2 * turn + t % 32 / 16, n = t % 16;
                int row = top + y + 16 * i + m, col = left + x + 16 * j + n;
                if (row < M && col < N) C[(size_t)row * N + col] = __float2half(sums[warp][m][n]);
            }
            __syncwarp();
        }
    }
}
