__global__ void matmul_in_memory(float* A, float* B, float* C, int M, int N, int K) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < M && j < N) {
        C[i * N + j] = 0;
        for (int k = 0; k < K; k++) C[i * N + j] += A[i * K + k] * B[k * N + j];
    }
}
