// CSR with one warp for each row, so that neighbouring lanes read neighbouring entries.
// Launch: blocks of 32 x any number of rows, a 1-D grid of them to cover M.
__global__ void csr_warps(const float* values, const int* cols, const int* starts,
                          const float* x, float* y, int M) {
    int lane = threadIdx.x;
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row < M) {
        float sum = 0;
        for (int i = starts[row] + lane; i < starts[row + 1]; i += 32) {
            sum += values[i] * x[cols[i]];
        }
        for (int half = 16; half > 0; half /= 2) {
            sum += __shfl_down_sync(0xffffffff, sum, half);
        }
        if (lane == 0) y[row] = sum;
    }
}
