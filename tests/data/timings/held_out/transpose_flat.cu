__global__ void transpose_flat(const float* in, float* out, int height, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < height * width) out[i % width * height + i / width] = in[i];
}
