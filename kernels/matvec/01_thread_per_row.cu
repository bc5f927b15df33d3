// y = A @ x, with one thread for each row.
// Launch: 1-D blocks, enough of them to cover M.
__global__ void thread_per_row(const float* A, const float* x, float* y, int M, int N) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < M) {
        const float* a = A + (size_t)row * N;
        float sum = 0;
        for (int col = 0; col < N; ++col) {
            sum += a[col] * x[col];
        }
        y[row] = sum;
    }
}
