__global__ void layer_norm_thread(const float* x, float* y, const float* gamma, const float* beta, int rows, int cols) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= rows) return;
    const float* row = x + r * cols;
    float mean = 0, variance = 0;
    for (int c = 0; c < cols; c++) mean += row[c];
    mean /= cols;
    for (int c = 0; c < cols; c++) variance += (row[c] - mean) * (row[c] - mean);
    float scale = 1.0f / sqrtf(variance / cols + 1e-5f);
    for (int c = 0; c < cols; c++) y[r * cols + c] = (row[c] - mean) * scale * gamma[c] + beta[c];
}
