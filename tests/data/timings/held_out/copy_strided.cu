__global__ void copy_strided(const float* in, float* out, int n, int stride) {
    int i = threadIdx.x + blockDim.x * blockIdx.x;
    if (i < n) out[i] = in[(long long)i * stride];
}
