// Each thread walks up one column, and keeps three planes of it in registers.
__global__ void heat3d_columns(const float* __restrict__ in, float* __restrict__ out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    int at = y * n + x, plane = n * n;
    float below = in[at], here = in[at + plane];
    for (int z = 1; z < n - 1; z++) {
        at += plane;
        float above = in[at + plane];
        out[at] = 0.4f * here + 0.1f * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n] + below + above);
        below = here;
        here = above;
    }
}
