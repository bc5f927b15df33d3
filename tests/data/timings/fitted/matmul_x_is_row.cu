#define REAL float
__global__ void matmul_x_is_row(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= M || y >= N) return;
    REAL tmp = 0;
    for (int i = 0; i < K; ++i) tmp += A[x * K + i] * B[i * N + y];
    C[x * N + y] = tmp;
}
