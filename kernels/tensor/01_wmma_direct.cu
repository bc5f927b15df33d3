// One warp computes a 16 x 16 tile of C on the tensor cores, straight from global memory.
// Launch: blocks of one warp, one for each 16 x 16 tile of C.
// Each matrix has under 2^31 elements.
#include <mma.h>
using namespace nvcuda::wmma;

// Load the 16 x 16 tile whose corner is (top, left). Tensor cores take only whole, aligned tiles,
// so any other is first copied to shared memory, with zeros beyond the edge.
template <class Fragment>
__device__ void load_tile(Fragment& to, const half* matrix, int rows, int cols, int top, int left) {
    __shared__ __align__(32) half patch[16][16];
    // Rows of a multiple of 16 halves are all aligned alike, and no tile overhangs on the right.
    if ((size_t)matrix % 32 == 0 && cols % 16 == 0 && top + 15 < rows) {
        load_matrix_sync(to, matrix + top * cols + left, cols);
        return;
    }
    for (int slot = threadIdx.x; slot < 256; slot += 32) {
        int row = top + slot / 16, col = left + slot % 16;
        half value = (row < rows && col < cols) ? matrix[row * cols + col] : half(0);
        patch[slot / 16][slot % 16] = value;
    }
    __syncwarp();
    load_matrix_sync(to, &patch[0][0], 16);
    __syncwarp();  // the next tile goes to the same place
}

__global__ void wmma_direct(const half* A, const half* B, half* C, int M, int N, int K) {
    int top = blockIdx.y * 16, left = blockIdx.x * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;

    fill_fragment(sum, 0.0f);
    for (int start = 0; start < K; start += 16) {
        load_tile(a, A, M, K, top, start);
        load_tile(b, B, K, N, start, left);
        mma_sync(sum, a, b, sum);  // sum += a @ b
    }

    // Which lane holds which sum is not promised, so we lay them out before rounding them.
    __shared__ __align__(32) float sums[16][16];
    store_matrix_sync(&sums[0][0], sum, 16, mem_row_major);
    __syncwarp();
    for (int slot = threadIdx.x; slot < 256; slot += 32) {
        int row = top + slot / 16, col = left + slot % 16;
        if (row < M && col < N) C[row * N + col] = __float2half(sums[slot / 16][slot % 16]);
    }
}
