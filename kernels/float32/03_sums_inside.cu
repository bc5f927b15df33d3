// Three products of high and low pieces, all added up by the tensor cores.
// Launch: blocks of THREADS threads, one for each BM x BN tile of C.
#include "wmma_tiles.cuh"
#define PIECES 2  // with 1, the low pieces are left out
enum { HIGH, LOW };

__global__ void __launch_bounds__(THREADS, 2)
sums_inside(const half* A_high, const half* A_low, const half* B_high, const half* B_low,
            float* C, int M, int N, int K) {
    __shared__ __align__(32) half tile_a[2][BM][BK + 8], tile_b[2][BK][BN + 8];
    int top = blockIdx.y * BM, left = blockIdx.x * BN;
    int warp = threadIdx.x / 32, y = warp / (BN / WN) * WM, x = warp % (BN / WN) * WN;

    fragment<accumulator, 16, 16, 16, float> sum[WM / 16][WN / 16];
    for (auto& row : sum) for (auto& each : row) fill_fragment(each, 0.0f);
    for (int start = 0; start < K; start += BK) {
        for (int p = 0; p < PIECES; ++p) {
            copy_tile<BK>(tile_a[p], p == HIGH ? A_high : A_low, M, K, top, start);
            copy_tile<BN>(tile_b[p], p == HIGH ? B_high : B_low, K, N, start, left);
        }
        __syncthreads();
        #pragma unroll 1  // which saves registers
        for (int k = 0; k < BK; k += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a[2];
            fragment<matrix_b, 16, 16, 16, half, row_major> b[WN / 16][2];
            for (int j = 0; j < WN / 16; ++j) {
                for (int p = 0; p < PIECES; ++p) {
                    load_matrix_sync(b[j][p], &tile_b[p][k][x + 16 * j], BN + 8);
                }
            }
            #pragma unroll
            for (int i = 0; i < WM / 16; ++i) {
                for (int p = 0; p < PIECES; ++p) {
                    load_matrix_sync(a[p], &tile_a[p][y + 16 * i][k], BK + 8);
                }
                for (int j = 0; j < WN / 16; ++j) {
                    auto& part = sum[i][j];  // another name for it
                    if (PIECES == 2) {
                        mma_sync(part, a[LOW], b[j][HIGH], part);
                        mma_sync(part, a[HIGH], b[j][LOW], part);
                    }
                    mma_sync(part, a[HIGH], b[j][HIGH], part);
                }
            }
        }
        __syncthreads();
    }
    store_sums(sum, C, M, N, top + y, left + x);
}
