// ELL: every row is padded to `width` entries, and the k-th entries of all rows lie side by side.
// Launch: 1-D blocks, enough of them to cover M. Padding has the column -1.
__global__ void ell(const float* values, const int* cols, const float* x, float* y,
                    int M, int width) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < M) {
        float sum = 0;
        for (int k = 0; k < width; ++k) {
            size_t i = (size_t)k * M + row;
            if (cols[i] >= 0) sum += values[i] * x[cols[i]];
        }
        y[row] = sum;
    }
}
