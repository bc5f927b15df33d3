// C = A @ B by WMMA: load a pair of tiles, wait, multiply, wait.
#include <mma.h>
using namespace nvcuda::wmma;
#define TILE 128
#define BK 32
constexpr int F = TILE / 32;

__global__ void __launch_bounds__(128) wmma_unbuffered(const half* A, const half* B, float* C, int M, int N, int K) {
    __shared__ __align__(32) half tile_a[TILE][BK + 8], tile_b[BK][TILE + 8];
    int t = threadIdx.x, top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    int y = t / 64 * TILE / 2, x = t / 32 % 2 * TILE / 2;
    fragment<accumulator, 16, 16, 16, float> sums[F][F];
    for (auto& row : sums) for (auto& each : row) fill_fragment(each, 0.0f);
    for (int start = 0; start < K; start += BK) {
        #pragma unroll
        for (int turn = 0; turn < TILE * BK / 1024; ++turn) {
            int i = 1024 * turn + 8 * t;
            *(int4*)&tile_a[i / BK][i % BK] = *(const int4*)&A[(top + i / BK) * K + start + i % BK];
            *(int4*)&tile_b[i / TILE][i % TILE] = *(const int4*)&B[(start + i / TILE) * N + left + i % TILE];
        }
        __syncthreads();
        #pragma unroll
        for (int k = 0; k < BK; k += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a[F];
            fragment<matrix_b, 16, 16, 16, half, row_major> b[F];
            for (int i = 0; i < F; ++i) load_matrix_sync(a[i], &tile_a[y + 16 * i][k], BK + 8);
            for (int j = 0; j < F; ++j) load_matrix_sync(b[j], &tile_b[k][x + 16 * j], TILE + 8);
            for (int i = 0; i < F; ++i)
                for (int j = 0; j < F; ++j) mma_sync(sums[i][j], a[i], b[j], sums[i][j]);
        }
        __syncthreads();
    }
    #pragma unroll
    for (int i = 0; i < F; ++i)
        for (int j = 0; j < F; ++j)
            store_matrix_sync(&C[(top + y + 16 * i) * N + left + x + 16 * j], sums[i][j], N, mem_row_major);
}
