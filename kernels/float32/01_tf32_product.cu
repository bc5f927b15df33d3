// A product of float32 matrices on tensor cores, with each input rounded to TF32. For sm_80 on.
// Launch: blocks of THREADS threads, one for each BM x BN tile of C.
#include "wmma_tiles.cuh"

template <class Fragment>
__device__ void load_rounded(Fragment& to, const float* corner, int pitch) {
    load_matrix_sync(to, corner, pitch);
    for (float& each : to.x) each = __float_to_tf32(each);
}

__global__ void __launch_bounds__(THREADS, 2)
tf32_product(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ __align__(32) float tile_a[BM][BK + 4], tile_b[BK][BN + 8];
    int top = blockIdx.y * BM, left = blockIdx.x * BN;
    int warp = threadIdx.x / 32, y = warp / (BN / WN) * WM, x = warp % (BN / WN) * WN;

    fragment<accumulator, 16, 16, 8, float> sum[WM / 16][WN / 16];
    for (auto& row : sum) for (auto& each : row) fill_fragment(each, 0.0f);
    for (int start = 0; start < K; start += BK) {
        copy_tile<BK>(tile_a, A, M, K, top, start);
        copy_tile<BN>(tile_b, B, K, N, start, left);
        __syncthreads();
        for (int k = 0; k < BK; k += 8) {
            fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a;
            fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> b[WN / 16];
            for (int j = 0; j < WN / 16; ++j) load_rounded(b[j], &tile_b[k][x + 16 * j], BN + 8);
            for (int i = 0; i < WM / 16; ++i) {
                load_rounded(a, &tile_a[y + 16 * i][k], BK + 4);
                for (int j = 0; j < WN / 16; ++j) mma_sync(sum[i][j], a, b[j], sum[i][j]);
            }
        }
        __syncthreads();
    }
    store_sums(sum, C, M, N, top + y, left + x);
}
