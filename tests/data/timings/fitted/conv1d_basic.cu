__global__ void conv1d_basic(const float* in, float* out, const float* mask, int n, int radius) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = 0;
    for (int j = -radius; j <= radius; j++)
        if (i + j >= 0 && i + j < n) value += in[i + j] * mask[j + radius];
    out[i] = value;
}
