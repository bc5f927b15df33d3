__global__ void blur_bytes(const unsigned char* in, unsigned char* out, int h, int w, int size) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col < w && row < h) {
        int total = 0, pixels = 0;
        for (int r = row - size; r <= row + size; ++r)
            for (int c = col - size; c <= col + size; ++c)
                if (r > -1 && r < h && c > -1 && c < w) {
                    total += in[r * w + c];
                    ++pixels;
                }
        out[row * w + col] = total / pixels;
    }
}
