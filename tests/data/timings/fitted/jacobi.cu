__global__ void jacobi(const float* u, float* next, int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
        int at = y * width + x;
        next[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - width] + u[at + width]);
    }
}
