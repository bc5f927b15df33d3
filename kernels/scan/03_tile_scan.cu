// A scan of any length, in passes: total each tile, scan those totals, and then scan each tile.
// Launch: both kernels with blocks of TILE threads, enough of them to cover n.
#include "scan.cuh"
#define TILE 256

__global__ void tile_totals(const int* x, int* totals, int n) {
    int i = blockIdx.x * TILE + threadIdx.x;
    int sum = block_scan(i < n ? x[i] : 0);
    if (threadIdx.x == TILE - 1) totals[blockIdx.x] = sum;
}

// ends[t] is the sum of x up to the end of tile t.
__global__ void tile_scan(const int* x, const int* ends, int* out, int n) {
    int i = blockIdx.x * TILE + threadIdx.x;
    int before = blockIdx.x > 0 ? ends[blockIdx.x - 1] : 0;
    int sum = block_scan(i < n ? x[i] : 0);
    if (i < n) out[i] = before + sum;
}
