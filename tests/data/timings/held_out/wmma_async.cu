// C = A @ B by WMMA, with a ring of tiles that cp.async fills, and one barrier a phase.
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda::wmma;
#define T half
#define STAGES 2
struct Tiles { T a[128][40], b[32][136]; };

__global__ void __launch_bounds__(256) wmma_async(const T* A, const T* B, float* C, int M, int N, int K) {
    extern __shared__ __align__(32) Tiles ring[];
    int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 128;
    int y = t / 64 * 32, x = t / 32 % 2 * 64;
    auto fetch = [&](int phase) {
        Tiles& to = ring[phase % STAGES];
        for (int turn = 0; turn < 2 && phase * 32 < K; ++turn) {
            int i = t + 256 * turn;
            __pipeline_memcpy_async(&to.a[i / 4][i % 4 * 8], &A[(top + i / 4) * K + phase * 32 + i % 4 * 8], 16);
            __pipeline_memcpy_async(&to.b[i / 16][i % 16 * 8], &B[(phase * 32 + i / 16) * N + left + i % 16 * 8], 16);
        }
        __pipeline_commit();
    };
    fragment<accumulator, 16, 16, 16, float> sums[2][4];
    for (auto& row : sums) for (auto& each : row) fill_fragment(each, 0.0f);
    for (int phase = 0; phase < STAGES - 1; ++phase) fetch(phase);
    for (int phase = 0; phase * 32 < K; ++phase) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();
        fetch(phase + STAGES - 1);
        Tiles& tiles = ring[phase % STAGES];
        for (int k = 0; k < 32; k += 16) {
            fragment<matrix_a, 16, 16, 16, T, row_major> a[2];
            fragment<matrix_b, 16, 16, 16, T, row_major> b;
            for (int i = 0; i < 2; ++i) load_matrix_sync(a[i], &tiles.a[y + 16 * i][k], 40);
            for (int j = 0; j < 4; ++j) {
                load_matrix_sync(b, &tiles.b[k][x + 16 * j], 136);
                for (int i = 0; i < 2; ++i) mma_sync(sums[i][j], a[i], b, sums[i][j]);
            }
        }
    }
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j)
            store_matrix_sync(&C[(top + y + 16 * i) * N + left + x + 16 * j], sums[i][j], N, mem_row_major);
}
