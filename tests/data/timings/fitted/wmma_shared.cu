#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;
#define SKEW 0
__global__ void wmma_shared(const half* A, const half* B, float* C, int M, int N, int K) {
    __shared__ __align__(32) half As[64][32 + SKEW], Bs[32][64 + SKEW];
    int warp = threadIdx.x / 32, y = warp / 2 * 32, x = warp % 2 * 32;
    int top = blockIdx.y * 64, left = blockIdx.x * 64;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c[2][2];
    for (int i = 0; i < 4; i++) wmma::fill_fragment(c[i / 2][i % 2], 0.0f);
    for (int k0 = 0; k0 < K; k0 += 32) {
        for (int turn = 0; turn < 2; turn++) {
            int i = turn * 128 + threadIdx.x;
            *(int4*)&As[i / 4][i % 4 * 8] = *(const int4*)&A[(top + i / 4) * K + k0 + i % 4 * 8];
            *(int4*)&Bs[i / 8][i % 8 * 8] = *(const int4*)&B[(k0 + i / 8) * N + left + i % 8 * 8];
        }
        __syncthreads();
        for (int k = 0; k < 32; k += 16) {
            wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a[2];
            wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b[2];
            for (int i = 0; i < 2; i++) {
                wmma::load_matrix_sync(a[i], &As[y + 16 * i][k], 32 + SKEW);
                wmma::load_matrix_sync(b[i], &Bs[k][x + 16 * i], 64 + SKEW);
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++) wmma::mma_sync(c[i][j], a[i], b[j], c[i][j]);
        }
        __syncthreads();
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            wmma::store_matrix_sync(&C[(top + y + 16 * i) * N + left + x + 16 * j], c[i][j], N, wmma::mem_row_major);
}
