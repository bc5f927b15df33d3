__global__ void matmul_a_transposed(const float* __restrict__ A, const float* __restrict__ B,
                                    float* __restrict__ C, int M, int N, int K) {
    size_t n = blockIdx.x * blockDim.x + threadIdx.x, m = blockIdx.y * blockDim.y + threadIdx.y;
    if (m >= M || n >= N) return;
    float value = 0.0f;
    for (size_t k = 0; k < K; ++k) value = fmaf(A[k * M + m], B[k * N + n], value);
    C[m * N + n] = value;
}
