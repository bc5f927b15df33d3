#define RADIUS 3
__constant__ float weights[2 * RADIUS + 1];
__global__ void conv1d_shared(const float* in, float* out, int n) {
    __shared__ float window[256 + 2 * RADIUS];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    window[t + RADIUS] = i < n ? in[i] : 0;
    if (t < RADIUS) {
        window[t] = i >= RADIUS && i - RADIUS < n ? in[i - RADIUS] : 0;
        window[t + RADIUS + 256] = i + 256 < n ? in[i + 256] : 0;
    }
    __syncthreads();
    float value = 0;
    for (int j = 0; j <= 2 * RADIUS; j++) value += window[t + j] * weights[j];
    if (i < n) out[i] = value;
}
