__global__ void newton_roots(const float* in, float* out, int n, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float target = 1.0f + in[i] * in[i], guess = target;
    for (int s = 0; s < steps; s++) guess = 0.5f * (guess + target / guess);
    out[i] = guess;
}
