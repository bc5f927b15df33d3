#define REAL float
#define COARSE 4
__global__ void __launch_bounds__(1024) matmul_coarse(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    __shared__ REAL Mds[32][32], Nds[32][32];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 32 + ty, first = blockIdx.x * 32 * COARSE + tx;
    REAL values[COARSE] = {};
    for (int ph = 0; ph < K / 32; ++ph) {
        Mds[ty][tx] = A[row * K + ph * 32 + tx];
        for (int c = 0; c < COARSE; ++c) {
            Nds[ty][tx] = B[(ph * 32 + ty) * N + first + c * 32];
            __syncthreads();
            for (int k = 0; k < 32; ++k) values[c] += Mds[ty][k] * Nds[k][tx];
            __syncthreads();
        }
    }
    for (int c = 0; c < COARSE; ++c) C[row * N + first + c * 32] = values[c];
}
