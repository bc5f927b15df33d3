// Asking for more blocks on a multiprocessor leaves too few registers, and the sums spill.
#define BLOCKS 4
__global__ void __launch_bounds__(256, BLOCKS) matmul_spills(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float a[128][8], b[8][128];
    int t = threadIdx.y * 16 + threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 128;
    float sums[8][8] = {};
    for (int p = 0; p < K; p += 8) {
        for (int i = t; i < 1024; i += 256) {
            a[i / 8][i % 8] = A[(top + i / 8) * K + p + i % 8];
            b[i / 128][i % 128] = B[(p + i / 128) * N + left + i % 128];
        }
        __syncthreads();
#pragma unroll 1
        for (int k = 0; k < 8; k++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++)
                    sums[i][j] += a[threadIdx.y + 16 * i][k] * b[k][threadIdx.x + 16 * j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++)
            C[(top + threadIdx.y + 16 * i) * N + left + threadIdx.x + 16 * j] = sums[i][j];
}
