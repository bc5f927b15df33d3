// The double-buffered kernel again, with 16 x 16 fragments where it had single numbers.
// Launch: blocks of THREADS threads, one for each BM x BN tile of C.
#include <mma.h>
using namespace nvcuda::wmma;

#define BM 128
#define BN 128
#define BK 32
#define WM 64   // a warp's tile of C is WM x WN
#define WN 64
#define PAD 8   // 16 bytes
constexpr int THREADS = 32 * (BM / WM) * (BN / WN);

// Eight neighbours in a row, with zeros beyond the edge: with one load if that is possible.
__device__ int4 load8(const half* matrix, int rows, int cols, int row, int col) {
    const half* first = matrix + (size_t)row * cols + col;
    if (row < rows && col + 7 < cols && (size_t)first % 16 == 0) return *(const int4*)first;
    auto one = [&](int i) {
        return (row < rows && col + i < cols) ? __half_as_ushort(first[i]) : 0;
    };
    auto two = [&](int i) { return one(i) | one(i + 1) << 16; };
    return {two(0), two(2), two(4), two(6)};
}

__global__ void __launch_bounds__(THREADS, 2)
wmma_tiled(const half* A, const half* B, half* C, int M, int N, int K) {
    __shared__ __align__(32) half tile_a[2][BM][BK + PAD];
    __shared__ __align__(32) half tile_b[2][BK][BN + PAD];
    int t = threadIdx.x, top = blockIdx.y * BM, left = blockIdx.x * BN;
    int warp = t / 32, y = warp / (BN / WN) * WM, x = warp % (BN / WN) * WN;

    int4 next_a[BM * BK / 8 / THREADS], next_b[BK * BN / 8 / THREADS];
    auto fetch = [&](int start) {
        #pragma unroll
        for (int turn = 0; turn < BM * BK / 8 / THREADS; ++turn) {
            int slot = 8 * (turn * THREADS + t);
            next_a[turn] = load8(A, M, K, top + slot / BK, start + slot % BK);
        }
        #pragma unroll
        for (int turn = 0; turn < BK * BN / 8 / THREADS; ++turn) {
            int slot = 8 * (turn * THREADS + t);
            next_b[turn] = load8(B, K, N, start + slot / BN, left + slot % BN);
        }
    };
    auto stash = [&](int side) {
        for (int turn = 0; turn < BM * BK / 8 / THREADS; ++turn) {
            int slot = 8 * (turn * THREADS + t);
            *(int4*)&tile_a[side][slot / BK][slot % BK] = next_a[turn];
        }
        for (int turn = 0; turn < BK * BN / 8 / THREADS; ++turn) {
            int slot = 8 * (turn * THREADS + t);
            *(int4*)&tile_b[side][slot / BN][slot % BN] = next_b[turn];
        }
    };

    fragment<accumulator, 16, 16, 16, float> sum[WM / 16][WN / 16];
    for (auto& row : sum) for (auto& each : row) fill_fragment(each, 0.0f);
    fetch(0);
    for (int start = 0, side = 0; start < K; start += BK, side ^= 1) {
        stash(side);
        __syncthreads();
        fetch(start + BK);

        #pragma unroll
        for (int k = 0; k < BK; k += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a[WM / 16];
            fragment<matrix_b, 16, 16, 16, half, row_major> b[WN / 16];
            for (int i = 0; i < WM / 16; ++i) {
                load_matrix_sync(a[i], &tile_a[side][y + 16 * i][k], BK + PAD);
            }
            for (int j = 0; j < WN / 16; ++j) {
                load_matrix_sync(b[j], &tile_b[side][k][x + 16 * j], BN + PAD);
            }
            for (int i = 0; i < WM / 16; ++i) {
                for (int j = 0; j < WN / 16; ++j) mma_sync(sum[i][j], a[i], b[j], sum[i][j]);
            }
        }
    }

    __shared__ __align__(32) float sums[THREADS / 32][16][16];
    #pragma unroll
    for (int i = 0; i < WM / 16; ++i) {
        #pragma unroll
        for (int j = 0; j < WN / 16; ++j) {
            store_matrix_sync(&sums[warp][0][0], sum[i][j], 16, mem_row_major);
            __syncwarp();
            for (int turn = 0; turn < 8; ++turn) {
                int m = 2 * turn + t % 32 / 16, n = t % 16;
                int row = top + y + 16 * i + m, col = left + x + 16 * j + n;
                if (row < M && col < N) C[(size_t)row * N + col] = __float2half(sums[warp][m][n]);
            }
            __syncwarp();  // the next fragment goes to the same place
        }
    }
}
