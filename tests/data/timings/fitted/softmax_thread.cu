__global__ void softmax_thread(const float* in, float* out, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float biggest = -1e30f, total = 0;
    for (int j = 0; j < cols; j++) biggest = fmaxf(biggest, in[row * cols + j]);
    for (int j = 0; j < cols; j++) total += expf(in[row * cols + j] - biggest);
    for (int j = 0; j < cols; j++) out[row * cols + j] = expf(in[row * cols + j] - biggest) / total;
}
