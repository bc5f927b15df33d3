__global__ void wave_series(const float* in, float* out, int n, int terms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = in[i], sum = 0;
    for (int k = 1; k <= terms; k++) sum += sinf(k * x) * expf(-0.01f * k * x * x) / k;
    out[i] = sum;
}
