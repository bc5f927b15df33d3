#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;
#define F 2  // a warp keeps F by F fragments
__global__ void wmma_fragments(const half* A, const half* B, float* C, int M, int N, int K) {
    int col = (blockIdx.x * 2 + threadIdx.x / 32) * 16 * F, row = (blockIdx.y * 2 + threadIdx.y) * 16 * F;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a[F];
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b[F];
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c[F][F];
    for (int i = 0; i < F * F; i++) wmma::fill_fragment(c[i / F][i % F], 0.0f);
    for (int k = 0; k < K; k += 16) {
        for (int i = 0; i < F; i++) {
            wmma::load_matrix_sync(a[i], A + (row + 16 * i) * K + k, K);
            wmma::load_matrix_sync(b[i], B + k * N + col + 16 * i, N);
        }
        for (int i = 0; i < F; i++)
            for (int j = 0; j < F; j++) wmma::mma_sync(c[i][j], a[i], b[j], c[i][j]);
    }
    for (int i = 0; i < F; i++)
        for (int j = 0; j < F; j++)
            wmma::store_matrix_sync(C + (row + 16 * i) * N + col + 16 * j, c[i][j], N, wmma::mem_row_major);
}
