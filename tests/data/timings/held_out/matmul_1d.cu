#define REAL float
__global__ void matmul_1d(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    __shared__ REAL tileA[64][8], tileB[8][64];
    const unsigned id = threadIdx.x, column = id % 64, group = id / 64;
    const unsigned y0 = blockIdx.y * 64, x0 = blockIdx.x * 64;
    REAL mine[8] = {0};
    for (unsigned step = 0; step < K; step += 8) {
        tileA[id / 8][id % 8] = A[(y0 + id / 8) * K + step + id % 8];
        tileB[group][column] = B[(step + group) * N + x0 + column];
        __syncthreads();
        for (unsigned k = 0; k < 8; ++k) {
            REAL cached = tileB[k][column];
            for (unsigned r = 0; r < 8; ++r) mine[r] += tileA[group * 8 + r][k] * cached;
        }
        __syncthreads();
    }
    for (unsigned r = 0; r < 8; ++r) C[(y0 + group * 8 + r) * N + x0 + column] = mine[r];
}
