// What the WMMA kernels of this folder share: their tiles, and the way in and out of them.
#pragma once
#include <mma.h>
using namespace nvcuda::wmma;

#define BM 128  // a block's tile of C is BM x BN
#define BN 128
#define BK 32
#define WM 64   // and a warp's is WM x WN
#define WN 32
constexpr int THREADS = 32 * (BM / WM) * (BN / WN);

// The block copies ROWS x COLS elements from the corner (top, left), with zeros beyond the edge.
template <int COLS, class T, int ROWS, int PITCH>
__device__ void copy_tile(T (&tile)[ROWS][PITCH], const T* matrix, int rows, int cols, int top,
                          int left) {
    constexpr int WIDTH = 16 / sizeof(T), TURNS = ROWS * COLS / WIDTH / THREADS;
    static_assert(TURNS * THREADS * WIDTH == ROWS * COLS, "the threads must share a tile evenly");
    bool is_aligned = (size_t)matrix % 16 == 0 && cols % WIDTH == 0;
    if (is_aligned && top + ROWS <= rows && left + COLS <= cols) {
        #pragma unroll
        for (int turn = 0; turn < TURNS; ++turn) {
            int slot = WIDTH * (turn * THREADS + threadIdx.x), y = slot / COLS, x = slot % COLS;
            *(int4*)&tile[y][x] = *(const int4*)&matrix[(size_t)(top + y) * cols + left + x];
        }
        return;
    }
    #pragma unroll 1
    for (int slot = threadIdx.x; slot < ROWS * COLS; slot += THREADS) {
        int y = slot / COLS, x = slot % COLS, row = top + y, col = left + x;
        tile[y][x] = (row < rows && col < cols) ? matrix[(size_t)row * cols + col] : T(0);
    }
}

// A warp stores those of its sums that lie inside C, from the corner (top, left).
template <class Fragment>
__device__ void store_sums(Fragment (&sum)[WM / 16][WN / 16], float* C, int M, int N, int top,
                           int left) {
    __shared__ __align__(32) float patches[THREADS / 32][16][16];
    auto& patch = patches[threadIdx.x / 32];
    #pragma unroll
    for (int i = 0; i < WM / 16; ++i) {
        #pragma unroll
        for (int j = 0; j < WN / 16; ++j) {
            store_matrix_sync(&patch[0][0], sum[i][j], 16, mem_row_major);
            __syncwarp();
            for (int slot = threadIdx.x % 32; slot < 256; slot += 32) {
                int row = top + 16 * i + slot / 16, col = left + 16 * j + slot % 16;
                if (row < M && col < N) C[(size_t)row * N + col] = patch[slot / 16][slot % 16];
            }
            __syncwarp();  // the next fragment goes to the same place
        }
    }
}
