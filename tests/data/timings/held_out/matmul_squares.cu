// No shared memory: each thread works out a square of C straight from global memory.
#define SIDE 2
__global__ void matmul_squares(const float* A, const float* B, float* C, int M, int N, int K) {
    int c0 = (blockIdx.x * blockDim.x + threadIdx.x) * SIDE;
    int r0 = (blockIdx.y * blockDim.y + threadIdx.y) * SIDE;
    float out[SIDE][SIDE] = {};
    for (int k = 0; k < K; k++)
        for (int r = 0; r < SIDE; r++)
            for (int c = 0; c < SIDE; c++) out[r][c] += A[(r0 + r) * K + k] * B[k * N + c0 + c];
    for (int r = 0; r < SIDE; r++)
        for (int c = 0; c < SIDE; c++) C[(r0 + r) * N + c0 + c] = out[r][c];
}
