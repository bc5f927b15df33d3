// A scan in one pass: each tile looks back for the sum of the tiles before it.
// Launch: blocks of TILE threads, enough to cover n. The board is one more zero than the blocks.
#include "look_back.cuh"
#define TILE 256

__global__ void one_pass(const int* x, Word* board, int* out, int n) {
    __shared__ int before;
    int tile = take_ticket(board);
    int i = tile * TILE + threadIdx.x;
    int sum = block_scan(i < n ? x[i] : 0);
    if (threadIdx.x >= TILE - 32) {  // the last warp, whose last lane has the tile's total
        int found = look_back(board, tile, __shfl_sync(0xffffffff, sum, 31));
        if (threadIdx.x == TILE - 1) before = found;
    }
    __syncthreads();
    if (i < n) out[i] = before + sum;
}
