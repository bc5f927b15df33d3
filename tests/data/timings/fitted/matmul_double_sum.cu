__global__ void matmul_double_sum(const float* A, const float* B, float* C, int M, int N, int K) {
    int col = threadIdx.x + blockIdx.x * blockDim.x, row = threadIdx.y + blockIdx.y * blockDim.y;
    if (row >= M || col >= N) return;
    double total = 0.0;
    for (int k = 0; k < K; k++) total += A[row * K + k] * B[k * N + col];
    C[row * N + col] = total;
}
