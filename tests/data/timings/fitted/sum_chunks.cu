__global__ void sum_chunks(const float* in, float* out, int n, int chunk) {
    int start = (blockIdx.x * blockDim.x + threadIdx.x) * chunk;
    float sum = 0;
    for (int i = start; i < min(start + chunk, n); i++) sum += in[i];
    atomicAdd(out, sum);
}
