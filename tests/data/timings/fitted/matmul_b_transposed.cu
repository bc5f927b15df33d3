__global__ void matmul_b_transposed(const float* A, const float* B, float* C, int M, int N, int K) {
    int n = blockIdx.x * blockDim.x + threadIdx.x, m = blockIdx.y * blockDim.y + threadIdx.y;
    if (m >= M || n >= N) return;
    float value = 0.0f;
    for (int k = 0; k < K; ++k) value += A[m * K + k] * B[n * K + k];
    C[m * N + n] = value;
}
