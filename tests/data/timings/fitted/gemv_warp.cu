#define REAL float
__global__ void gemv_warp(const REAL* __restrict__ A, const REAL* __restrict__ x, REAL* y, int rows, int cols) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    const REAL* mine = A + (size_t)row * cols;
    REAL sum = 0;
    for (int j = threadIdx.x; j < cols; j += warpSize) sum += mine[j] * x[j];
    for (int mask = 16; mask > 0; mask >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, mask);
    if (threadIdx.x == 0) y[row] = sum;
}
