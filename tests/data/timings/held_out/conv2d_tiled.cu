#define RADIUS 2
#define OUT_TILE (32 - 2 * RADIUS)
__constant__ float filter[2 * RADIUS + 1][2 * RADIUS + 1];
__global__ void conv2d_tiled(const float* image, float* out, int height, int width) {
    __shared__ float tile[32][32];
    int x = threadIdx.x, y = threadIdx.y;
    int col = blockIdx.x * OUT_TILE + x - RADIUS, row = blockIdx.y * OUT_TILE + y - RADIUS;
    bool inside = row >= 0 && row < height && col >= 0 && col < width;
    tile[y][x] = inside ? image[row * width + col] : 0.0f;
    __syncthreads();
    if (inside && x >= RADIUS && x < 32 - RADIUS && y >= RADIUS && y < 32 - RADIUS) {
        float pixel = 0.0f;
        for (int i = -RADIUS; i <= RADIUS; i++)
            for (int j = -RADIUS; j <= RADIUS; j++)
                pixel += filter[i + RADIUS][j + RADIUS] * tile[y + i][x + j];
        out[row * width + col] = pixel;
    }
}
