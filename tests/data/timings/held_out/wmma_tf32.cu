// C = A @ B in TF32 by WMMA, through shared memory. A warp has F x F fragments.
#include <mma.h>
using namespace nvcuda::wmma;
#define F 2
constexpr int TILE = 32 * F;

__global__ void __launch_bounds__(128) wmma_tf32(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ __align__(32) float tile_a[TILE][36], tile_b[32][TILE + 8];
    int t = threadIdx.x, top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    int y = t / 64 * 16 * F, x = t / 32 % 2 * 16 * F;
    fragment<accumulator, 16, 16, 8, float> sums[F][F];
    for (auto& row : sums) for (auto& each : row) fill_fragment(each, 0.0f);
    for (int start = 0; start < K; start += 32) {
        #pragma unroll
        for (int turn = 0; turn < TILE / 16; ++turn) {
            int i = 512 * turn + 4 * t;
            *(float4*)&tile_a[i / 32][i % 32] = *(const float4*)&A[(top + i / 32) * K + start + i % 32];
            *(float4*)&tile_b[i / TILE][i % TILE] = *(const float4*)&B[(start + i / TILE) * N + left + i % TILE];
        }
        __syncthreads();
        #pragma unroll
        for (int k = 0; k < 32; k += 8) {
            fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a[F];
            fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> b[F];
            for (int i = 0; i < F; ++i) {
                load_matrix_sync(a[i], &tile_a[y + 16 * i][k], 36);
                load_matrix_sync(b[i], &tile_b[k][x + 16 * i], TILE + 8);
                for (int e = 0; e < 4; ++e) a[i].x[e] = __float_to_tf32(a[i].x[e]), b[i].x[e] = __float_to_tf32(b[i].x[e]);
            }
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
