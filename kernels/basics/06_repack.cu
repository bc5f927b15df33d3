// Copy a matrix into the form that a fast kernel needs: transposed, of another type, or with its
// rows padded with zeros to a length of `pitch`. The copy has `rows` rows, and `cols` real columns.
// Launch: blocks of 64 x 4 threads, in a 1-D grid with one for each 64 x 64 tile of the copy.
#include <cuda_bf16.h>
#define T float
#define OUT float
#define TRANSPOSES 0

__global__ void repack(const T* __restrict__ from, OUT* to, int rows, int cols, int pitch) {
    int across = (pitch - 1) / 64 + 1, x = threadIdx.x;
    int top = blockIdx.x / across * 64, left = blockIdx.x % across * 64;
    T values[16];
    #pragma unroll
    for (int i = 0; i < 16; ++i) {  // neighbouring threads read neighbouring addresses, either way
        int y = 4 * i + threadIdx.y;
        int row = top + (TRANSPOSES ? x : y), col = left + (TRANSPOSES ? y : x);
        size_t index = TRANSPOSES ? (size_t)col * rows + row : (size_t)row * cols + col;
        values[i] = (row < rows && col < cols) ? from[index] : T(0.0f);
    }
    if constexpr (TRANSPOSES) {
        __shared__ T tile[64][65];
        for (int i = 0; i < 16; ++i) tile[x][4 * i + threadIdx.y] = values[i];
        __syncthreads();
        for (int i = 0; i < 16; ++i) values[i] = tile[4 * i + threadIdx.y][x];
    }
    #pragma unroll
    for (int i = 0; i < 16; ++i) {
        int row = top + 4 * i + threadIdx.y, col = left + x;
        if (row < rows && col < pitch) to[(size_t)row * pitch + col] = values[i];
    }
}
