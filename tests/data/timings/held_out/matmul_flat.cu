#define REAL float
__global__ void matmul_flat(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= M * N) return;
    const REAL* a = A + id / N * K;
    const REAL* b = B + id % N;
    REAL dot = 0;
    for (int k = 0; k < K; k++, b += N) dot += *a++ * *b;
    C[id] = dot;
}
