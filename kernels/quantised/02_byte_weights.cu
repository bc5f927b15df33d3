// y = W @ x, where W[row][col] is scales[row] * Q[row][col], and Q holds signed bytes.
// Launch: blocks of 32 x any number of rows, a 1-D grid of them to cover M. 16 must divide N.
struct alignas(16) Bytes { signed char at[16]; };
struct alignas(16) Floats { float at[16]; };

__global__ void byte_weights(const signed char* Q, const float* scales, const float* x, float* y,
                             int M, int N) {
    int lane = threadIdx.x, row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= M) return;

    float sum = 0;
    for (int col = 16 * lane; col < N; col += 16 * 32) {
        Bytes q = *(const Bytes*)&Q[(size_t)row * N + col];
        Floats v = *(const Floats*)&x[col];
        for (int i = 0; i < 16; ++i) sum += q.at[i] * v.at[i];
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (lane == 0) y[row] = scales[row] * sum;  // every term has the same scale
}
