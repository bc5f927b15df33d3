// A thread's outputs are 16 apart, so that neighbours read and write neighbouring words.
#define REAL float
#define RX 4
#define RY 4
__global__ void matmul_interleaved(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    __shared__ REAL a[16 * RY][16], b[16][16 * RX];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 * RY + ty, col = blockIdx.x * 16 * RX + tx;
    REAL c[RY][RX] = {};
    for (int p = 0; p < K; p += 16) {
        for (int i = 0; i < RY; i++)
            a[ty + 16 * i][tx] = row + 16 * i < M && p + tx < K ? A[(row + 16 * i) * K + p + tx] : 0;
        for (int j = 0; j < RX; j++)
            b[ty][tx + 16 * j] = p + ty < K && col + 16 * j < N ? B[(p + ty) * N + col + 16 * j] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < RY; i++)
                for (int j = 0; j < RX; j++) c[i][j] += a[ty + 16 * i][k] * b[k][tx + 16 * j];
        __syncthreads();
    }
    for (int i = 0; i < RY; i++)
        for (int j = 0; j < RX; j++)
            if (row + 16 * i < M && col + 16 * j < N) C[(row + 16 * i) * N + col + 16 * j] = c[i][j];
}
