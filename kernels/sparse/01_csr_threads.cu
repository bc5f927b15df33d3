// y = A @ x for a sparse matrix in CSR, with one thread for each row.
// Launch: 1-D blocks, enough of them to cover M.
__global__ void csr_threads(const float* values, const int* cols, const int* starts,
                            const float* x, float* y, int M) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < M) {
        float sum = 0;
        for (int i = starts[row]; i < starts[row + 1]; ++i) {
            sum += values[i] * x[cols[i]];
        }
        y[row] = sum;
    }
}
