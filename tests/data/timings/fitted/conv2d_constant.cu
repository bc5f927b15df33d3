#define RADIUS 2
__constant__ float filter[2 * RADIUS + 1][2 * RADIUS + 1];
__global__ void conv2d_constant(const float* image, float* out, int height, int width) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= height || col >= width) return;
    float pixel = 0.0f;
    for (int i = 0; i < 2 * RADIUS + 1; i++)
        for (int j = 0; j < 2 * RADIUS + 1; j++) {
            int r = row - RADIUS + i, c = col - RADIUS + j;
            if (r >= 0 && r < height && c >= 0 && c < width) pixel += filter[i][j] * image[r * width + c];
        }
    out[row * width + col] = pixel;
}
